"""A pygame window. pygame is imported only when a window is opened."""

import os

import numpy as np

WINDOW_SIZE = 512  # pixels


class NoDisplayError(RuntimeError):
    """A window was requested on a machine without a display."""


class Window:
    """A pygame window that shows frames at a fixed frame rate."""

    def __init__(self, title: str = "pursuit-collab") -> None:
        import pygame

        self.pygame = pygame
        try:
            pygame.display.init()
        except pygame.error as error:
            raise NoDisplayError(f"Cannot open a window: {error}.") from error
        if pygame.display.get_driver() == "offscreen" and "SDL_VIDEODRIVER" not in os.environ:
            pygame.display.quit()
            raise NoDisplayError(
                "There is no display to open a window on. Use render_mode='rgb_array', or "
                "`pursuit-collab watch --gif FILE`."
            )
        pygame.display.set_caption(title)
        self._screen = pygame.display.set_mode((WINDOW_SIZE, WINDOW_SIZE))
        self._clock = pygame.time.Clock()
        self.keys_pressed: list[int] = []  # between the last two calls of `should_quit`
        self.clicked = self.closed = False

    def show(self, frame: np.ndarray, fps: float) -> None:
        """Show the RGB `frame`, and sleep to limit the frame rate to `fps`."""
        image = self.pygame.image.frombuffer(frame.data, (WINDOW_SIZE, WINDOW_SIZE), "RGB")
        self._screen.blit(image, (0, 0))
        self.pygame.display.flip()
        self._clock.tick(fps)

    def should_quit(self) -> bool:
        """Process pending events. Return whether the window was closed or Escape was pressed."""
        pygame, events = self.pygame, self.pygame.event.get()
        self.keys_pressed = [event.key for event in events if event.type == pygame.KEYDOWN]
        self.clicked = any(event.type == pygame.MOUSEBUTTONDOWN for event in events)
        self.closed |= any(event.type == pygame.QUIT for event in events)
        return self.closed or pygame.K_ESCAPE in self.keys_pressed

    def to_arena_position(self, pixel: tuple[int, int]) -> np.ndarray:
        """Map `pixel` to coordinates from (-1, -1) at the bottom left to (1, 1) at the top right."""
        return (2 * np.array(pixel) / WINDOW_SIZE - 1) * (1, -1)

    def close(self) -> None:
        self.pygame.display.quit()

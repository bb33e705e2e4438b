"""`pursuit-collab play`: a human controls one predator, and is scored like any agent."""

import signal
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from _pursuit.checks import check_integer
from collab_wrappers import Collaboration, RecordTrajectories, Trajectory, measure
from pursuit_env.api import rendering
from pursuit_env.api.controlled_agents import ControlledAgents
from pursuit_env.api.gymnasium import PursuitGymEnv
from pursuit_env.api.window import WINDOW_SIZE, Window
from pursuit_env.registry import create_scorer
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.reporting.tables import format_p_value

_HUMAN_AGENT = "predator_0"
_FULL_THRUST_DISTANCE = 0.25  # to the pointer, as a fraction of the arena's size
_WHITE, _GREY = (240, 243, 250), (170, 178, 196)
_MARGIN = 28  # pixels
_EXIT_SIGNALS = [sig for sig in signal.Signals if sig.name in ("SIGHUP", "SIGTERM", "SIGBREAK")]


class _TextLine(NamedTuple):
    text: str
    colour: tuple[int, int, int] = _GREY
    bar_fraction: float | None = None  # of a bar that is drawn below the text


_INSTRUCTIONS = [
    _TextLine("You are the blue predator. Catch the green prey with your team.", _WHITE),
    _TextLine("Steer with the arrow keys or WASD, or hold a mouse button.", _WHITE),
    _TextLine("Press a key to start. Escape ends the game.", _WHITE),
]


def _read_action(window: Window, position: np.ndarray) -> np.ndarray:
    """Return the direction of the arrow keys or WASD, or of the pointer while a button is held."""
    pygame, held = window.pygame, window.pygame.key.get_pressed()
    arrows = pygame.K_RIGHT, pygame.K_UP, pygame.K_LEFT, pygame.K_DOWN
    pairs = zip(arrows, (pygame.K_d, pygame.K_w, pygame.K_a, pygame.K_s))
    pressed = [any(held[key] or key in window.keys_pressed for key in pair) for pair in pairs]
    if not any(pressed) and any(pygame.mouse.get_pressed()):
        pointer = window.to_arena_position(pygame.mouse.get_pos())
        thrust = (pointer - position) / _FULL_THRUST_DISTANCE
        return thrust / max(1.0, float(np.linalg.norm(thrust)))
    return np.subtract(pressed[:2], pressed[2:], dtype=float)


def _draw_text(window: Window, frame: np.ndarray, lines: list[_TextLine], top: int) -> np.ndarray:
    pygame, frame, width = window.pygame, frame.copy(), WINDOW_SIZE - 2 * _MARGIN
    pygame.font.init()
    font = pygame.font.Font(None, 24)
    surface = pygame.image.frombuffer(frame.data, (WINDOW_SIZE, WINDOW_SIZE), "RGB")
    for text, colour, bar_fraction in lines:
        top += surface.blit(font.render(text, True, colour, None, width), (_MARGIN, top)).height + 8
        if bar_fraction is not None:
            for fill, fraction in ((rendering.WALL, 1), (colour, max(bar_fraction, 0))):
                rectangle = _MARGIN, top, fraction * width, 10
                pygame.draw.rect(surface, fill, rectangle, border_radius=5)
            top += 24
    return frame


def _wait_for_input(window: Window, frame: np.ndarray, lines: list[_TextLine]) -> bool:
    """Show `lines` until a key press or a click. Return False if the user quits instead."""
    frame = _draw_text(window, frame // 3, lines, 60)
    while not window.should_quit():
        if window.keys_pressed or window.clicked:
            return True
        window.show(frame, 30)
    return False


def _describe_result(episode: Trajectory, total_reward: float) -> list[_TextLine]:
    result = measure([episode])
    text = f"Your team earned {total_reward:.0f} points in {episode.n_steps} steps."
    title = _TextLine(text, _WHITE)
    if not isinstance(result, Collaboration):
        return [title, _TextLine("Without the pendulum there is no score.")]
    if not result.valid:
        return [title, _TextLine(f"No score ({result.reason}).")]
    subject = "you" if episode.viewer else "your team"
    score_text = f"{subject.capitalize()}: {result.score:z.2f} (p {format_p_value(result.p_value)})"
    return [
        title,
        _TextLine(f"The yellow teammate was a pendulum. Did {subject} respond to it?", _WHITE),
        _TextLine(score_text, rendering.MARKED, result.score),
        _TextLine("0 is chance. Responding is not the same as helping."),
    ]


def _handle_exit_signal(signal_number: int, frame: Any) -> None:
    raise SystemExit(128 + signal_number)


def play_episode(runner: RolloutRunner, step_count: int, speed: int, out: Path) -> None:
    """Play one episode at `speed` steps per second. It is saved to `out` even if interrupted."""
    check_integer("speed", speed, 1)
    config = replace(
        runner.config, max_cycles=step_count, collaboration=False, continuous_actions=True
    )
    agents = ControlledAgents(config, _HUMAN_AGENT, runner.team.player, runner.opponents.player)
    env = PursuitGymEnv(agents, create_scorer)
    recorder, renderer, window = RecordTrajectories(env), env.renderer, Window()
    renderer.highlighted_agent = 0
    renderer.show_arms = False  # The arms would reveal the pendulum's next positions.
    recorder.reset(seed=runner.seed)
    previous_handlers = {sig: signal.signal(sig, _handle_exit_signal) for sig in _EXIT_SIGNALS}
    try:
        is_playing = _wait_for_input(window, renderer.render_frame(), _INSTRUCTIONS)
        total_reward = 0.0
        while is_playing and env.simulation.running:
            action = _read_action(window, env.positions()[0] / config.arena_size)
            total_reward += float(recorder.step(action)[1])
            if (steps := env.simulation.steps[0]) % speed == 0:
                recorder.save(out)  # SIGKILL, or a lost display, then loses one second at most.
            status = _TextLine(f"{total_reward:.0f} points     {step_count - steps} steps left")
            window.show(_draw_text(window, renderer.render_frame(), [status], 18), speed)
            is_playing = not window.should_quit()
    finally:
        for sig in _EXIT_SIGNALS:  # A closing terminal can signal twice.
            signal.signal(sig, signal.SIG_IGN)
        if recorder.trajectories:
            recorder.save(out)
        for sig, handler in previous_handlers.items():
            signal.signal(sig, handler)
    if recorder.trajectories:
        lines = _describe_result(recorder.trajectories[0], total_reward)
        print(f"Recorded in {out}", *(line.text for line in lines), sep="\n", flush=True)
        lines.append(_TextLine("Escape closes."))
        while not window.closed and _wait_for_input(window, renderer.render_frame(), lines):
            pass  # Keys still held from the game must not dismiss the result.
    window.close()

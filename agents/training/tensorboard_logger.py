"""Log the learning curve to TensorBoard."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from _pursuit.storage import wrap_write_errors

EVENT_FILES = "tensorboard/events.out.tfevents.*"  # glob pattern, relative to a run directory


class TensorBoardLogger:
    """Writes each point of a learning curve once to `directory/tensorboard`, if `enabled`."""

    def __init__(self, directory: Path, enabled: bool) -> None:
        self._directory, self._enabled, self._logged_count = directory / "tensorboard", enabled, 0
        self._writer: Any = None
        if enabled:
            try:
                from tensorboard.summary import Writer
            except ImportError as error:
                raise ImportError("TensorBoard logging needs: pip install tensorboard") from error
            self._writer_class = Writer

    def log_curve(self, curve: Sequence[Mapping[str, float]]) -> None:
        """Write the new points of `curve`, with the episode count as TensorBoard's step."""
        for point in curve[self._logged_count :] if self._enabled else ():
            with wrap_write_errors(self._directory):
                self._writer = self._writer or self._writer_class(str(self._directory))
                for name in point.keys() - {"episodes"}:
                    self._writer.add_scalar(name, point[name], int(point["episodes"]))
                self._writer.flush()
        self._logged_count = len(curve)

    def close(self) -> None:
        if self._writer:
            with wrap_write_errors(self._directory):
                self._writer.close()

"""The directory of one resumable run or study: its manifest, lock and staging directory."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from _pursuit.checks import sanitize_text
from _pursuit.output.guard import OverwriteGuard
from _pursuit.storage import FileFormat, require_writable, write_bytes

STAGING_DIRECTORY = ".pending"  # holds a run until it is complete and can replace another


class RunManifest(NamedTuple):
    """The configuration and file names that identify a run directory."""

    file_format: FileFormat
    file_names: Sequence[str]  # the manifest's file, then names or glob patterns of the outputs
    description: dict[str, Any]  # everything that determines the results, as JSON values
    defaults: Mapping[str, Any]  # for settings that an older description lacks
    input_files: Sequence[Path] = ()  # never replaced
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict  # applied to a stored description

    def find_conflict(self, directory: Path) -> str:
        """Return how the run in `directory` differs from this one, or "" if there is no other."""
        names = [name for name in self.file_names if (directory / name).exists()]
        if self.file_names[0] not in names:
            return f"{directory} holds the {names[0]} of a different run." if names else ""
        try:
            stored = self.upgrade(self.file_format.read_json(directory / names[0]))
        except ValueError as error:
            return str(error)
        changes = "; ".join(_list_differences(stored, self.description, self.defaults)[:3])
        return changes and f"{directory} holds a different run ({sanitize_text(changes)})."

    @contextmanager
    def lock(self, directory: Path, overwrite: bool = False) -> Iterator[Path]:
        """Lock `directory`, and yield the directory to write in.

        That is the staging directory if `overwrite` replaces a different run, which stays intact
        until `commit_staged_files`.
        """
        import filelock

        require_writable(directory)
        try:
            lock = filelock.FileLock(directory / ".pursuit-collab.lock").acquire(timeout=5)
        except filelock.Timeout:
            raise FileExistsError(f"Another process is working in {directory}.") from None
        with lock:
            guard = OverwriteGuard(directory, overwrite, input_files=self.input_files)
            guard.resolve(self.find_conflict, self.file_names)
            target = directory / STAGING_DIRECTORY if self.find_conflict(directory) else directory
            if target != directory and self.find_conflict(target):
                shutil.rmtree(target)
            if not (target / self.file_names[0]).exists():
                self.file_format.write_json(target / self.file_names[0], self.description)
            for partial_write in {*directory.glob(".partial-*"), *target.glob(".partial-*")}:
                shutil.rmtree(partial_write)
            yield target

    def commit_staged_files(self, directory: Path) -> None:
        """Replace the run in `directory` with the staged one. Call it inside `lock`.

        The manifest is removed first and written last, and the staged files are copied. After an
        interruption no manifest therefore describes another run's files, and the call is repeatable.
        """
        staging_directory = directory / STAGING_DIRECTORY
        (directory / self.file_names[0]).unlink(missing_ok=True)
        names = {
            path.relative_to(parent): None
            for pattern in self.file_names[1:]
            for parent in (staging_directory, directory)
            for path in parent.glob(pattern)
        }
        for name in [*names, Path(self.file_names[0])]:
            if (staging_directory / name).exists():
                write_bytes(directory / name, (staging_directory / name).read_bytes())
            else:
                (directory / name).unlink(missing_ok=True)
        shutil.rmtree(staging_directory)


def _list_differences(old: Any, new: Any, defaults: Any, key_path: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{key_path[1:]} is {old!r} there and {new!r} here"]
    differences = []
    for key in old | new:
        default = defaults.get(key) if isinstance(defaults, Mapping) else None
        values = old.get(key, default), new.get(key, default)
        differences += _list_differences(*values, default, f"{key_path}.{key}")
    return differences

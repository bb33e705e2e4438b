"""A directory of results, with a hidden ledger of each file's run and content digest."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from _pursuit.output.guard import OverwriteGuard, find_available_path, find_existing
from _pursuit.storage import FileFormat, compute_digest, wrap_parse_errors, write_files

LEDGER, LEDGER_FILE = FileFormat("outputs", 1), ".pursuit-collab.json"


@dataclass
class OutputDirectory(OverwriteGuard):
    """The destination of a run's results: `reserve` it before the run, and `write` afterwards."""

    written_files: list[Path] = field(default_factory=list, init=False)
    _file_names: Sequence[str] = field(default=(), init=False)
    _run_digest: str = field(default="", init=False)

    def reserve(self, file_names: Sequence[str], run: Any) -> None:
        """Resolve `path` for the `file_names` of the run that the JSON value `run` identifies."""
        self._file_names = file_names
        self._run_digest = compute_digest(json.dumps(run, default=str).encode())
        self.resolve(partial(self._find_conflict, file_names), file_names)

    def write(self, files: Mapping[str, bytes]) -> list[Path]:
        """Write `files` by name, and return their paths. A new conflict selects a numbered `path`."""
        find_conflict = partial(self._find_conflict, files)
        self.path = find_available_path(self.path, find_conflict, self.overwrite)
        ledger = _read_ledger(self.path)
        for name, content in files.items():
            # The entry is stored first and covers both contents, so a killed run can be repeated.
            old_digests = _compute_file_digests(self.path / name)
            ledger[name] = [self._run_digest, compute_digest(content), *old_digests]
        LEDGER.write_json(self.path / LEDGER_FILE, {"files": ledger})
        write_files(self.path, files)
        for name in (ledger.keys() & self._file_names) - files.keys():
            # An earlier run's unedited figure would be mistaken for one of this run.
            if self._is_replaceable(self.path / name, ledger[name]):
                (self.path / name).unlink()
                del ledger[name]
        ledger |= {name: ledger[name][:2] for name in files}
        LEDGER.write_json(self.path / LEDGER_FILE, {"files": ledger})
        self.written_files = [self.path / name for name in files]
        return self.written_files

    def _find_conflict(self, file_names: Iterable[str], directory: Path) -> str:
        ledger = _read_ledger(directory)
        for name in file_names:
            conflict = find_existing(directory / name)
            if conflict and not self._is_replaceable(directory / name, ledger.get(name, [None])):
                return conflict
        return ""

    def _is_replaceable(self, file: Path, entry: list[Any]) -> bool:
        """Test whether `file` is unedited, and was written by this run or may be overwritten."""
        run_digest, *content_digests = entry
        is_unedited = any(digest in content_digests for digest in _compute_file_digests(file))
        return is_unedited and (self.overwrite or run_digest == self._run_digest)


def _compute_file_digests(file: Path) -> list[str]:
    return [compute_digest(file.read_bytes())] if file.is_file() else []


def _read_ledger(directory: Path) -> dict[str, list[Any]]:
    """Return `[run digest, content digest, ...]` by file name."""
    if not (path := directory / LEDGER_FILE).exists():
        return {}
    header = LEDGER.read_json(path)
    with wrap_parse_errors(f"{path} is damaged"):
        return {name: [entry[0], *entry[1:]] for name, entry in header["files"].items()}

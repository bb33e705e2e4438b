"""The overwrite guard: a run replaces only its own files, unless the user passes `overwrite`."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from _pursuit.storage import is_same_file, require_writable, write_bytes

type ConflictFinder = Callable[[Path], str]  # why writing at a path would lose data, or ""


def find_existing(path: Path) -> str:
    """A `ConflictFinder` for which any existing file is a conflict."""
    return f"{path} exists, and this run did not write it." if path.exists() else ""


def find_available_path(path: Path, find_conflict: ConflictFinder, overwrite: bool = False) -> Path:
    """Return the first of `path`, `path-2`, `path-3`... without a conflict; with `overwrite`, `path`."""
    stem, suffix = (path.stem, path.suffix) if path.suffix[1:].isalpha() else (path.name, "")
    numbers = itertools.count(2)
    while not overwrite and find_conflict(path):
        path = path.with_name(f"{stem}-{next(numbers)}{suffix}")
    return path


def check_inputs_preserved(output_files: Iterable[Path], input_files: Iterable[Path]) -> None:
    """Raise `FileExistsError` if writing `output_files` would replace one of `input_files`."""
    for output_file, input_file in itertools.product(output_files, input_files):
        if is_same_file(output_file, input_file):
            message = f"Writing {output_file} would replace the input file {input_file}."
            raise FileExistsError(f"{message} Choose another destination.")


@dataclass
class OverwriteGuard:
    """An output file or directory, and the rules for replacing what is there."""

    path: Path
    overwrite: bool = False  # whether to ignore conflicts
    is_default: bool = False  # If the program chose `path`, a conflict selects a numbered path.
    input_files: Sequence[Path] = ()  # never replaced, even with `overwrite`

    def resolve(
        self, find_conflict: ConflictFinder = find_existing, names: Sequence[str] = ()
    ) -> Path:
        """Return the path to write, or raise `OSError`. With file `names`, it is their directory."""
        if self.is_default:
            self.path = find_available_path(self.path, find_conflict, self.overwrite)
        output_files = [self.path / name for name in names] or [self.path]
        check_inputs_preserved(output_files, self.input_files)
        if not self.overwrite and (conflict := find_conflict(self.path)):
            raise FileExistsError(f"{conflict} Choose another destination, or pass --overwrite.")
        require_writable(self.path if names else self.path.parent)
        for directory in filter(Path.is_dir, output_files):
            raise IsADirectoryError(f"{directory} is a directory, so it cannot be an output file.")
        return self.path

    def check_file(self) -> None:
        """Before the content for `write_file` is known, reject an input or an unwritable path."""
        self.resolve(lambda _: "")

    def write_file(self, content: bytes) -> Path:
        """Write `content` to the resolved path, and return it. An identical file is no conflict."""

        def find_conflict(file: Path) -> str:
            return "" if file.is_file() and file.read_bytes() == content else find_existing(file)

        write_bytes(self.resolve(find_conflict), content)
        return self.path

"""Atomic file writes, and versioned file formats."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from _pursuit.checks import sanitize_text

type PathLike = str | os.PathLike[str]


@contextmanager
def wrap_write_errors(path: PathLike) -> Iterator[None]:
    """Add `path` to an `OSError`: that of a failed `write` or `fsync` names no file."""
    try:
        yield
    except OSError as error:
        message = f"Could not write {path}: {error.strerror or error}."
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from None


@contextmanager
def wrap_parse_errors(message: str) -> Iterator[None]:
    """Convert any exception from parsing a file into a `ValueError` that starts with `message`."""
    try:
        yield
    except Exception as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{message} ({sanitize_text(detail)[:200]}).") from None


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path = Path(path)
    with wrap_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as directory:
            temporary_path = Path(directory, path.name)
            yield temporary_path
            _sync_file(temporary_path)
            temporary_path.replace(path)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` by name into `directory`. None is replaced until all are on disk."""
    with wrap_write_errors(directory):
        temporary_directory = tempfile.TemporaryDirectory(prefix=".partial-", dir=directory)
    with temporary_directory as staging_directory:
        for name, content in files.items():
            with wrap_write_errors(directory / name):
                Path(staging_directory, name).write_bytes(content)
                _sync_file(Path(staging_directory, name))
        for name in files:
            with wrap_write_errors(directory / name):
                Path(staging_directory, name).replace(directory / name)


def require_writable(directory: PathLike) -> None:
    """Create `directory`, and raise `OSError` if it is not writable. Call it before a long run."""
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise OSError(f"Cannot write in the directory {directory}: {error.strerror}.") from None


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether `first` and `second` exist and refer to one file, possibly through links."""
    return first.exists() and second.exists() and first.samefile(second)


def compute_digest(content: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 hash of `content`."""
    return hashlib.sha256(content).hexdigest()[:16]


@dataclass(frozen=True)
class FileFormat:
    """A file type: a JSON header that holds `name` and `version`, and optionally arrays.

    Attributes:
        upgrade: `upgrade(header, old_version)` migrates a header to the current `version`.
    """

    name: str
    version: int
    upgrade: Callable[[dict[str, Any], int], dict[str, Any]] | None = None

    def serialize(self, header: Mapping[str, Any], indent: int | None = None) -> str:
        """Return `header` as JSON, with the format's name and version added."""
        fields = {"format": f"pursuit-collab {self.name}", "version": self.version, **header}
        return json.dumps(fields, indent=indent, default=lambda array: array.tolist())

    def parse(self, text: str, path: PathLike) -> dict[str, Any]:
        """Return the migrated header in `text`, or raise a `ValueError` that names `path`."""
        with wrap_parse_errors(f"{path} is damaged, or not a pursuit-collab {self.name} file"):
            header = json.loads(text)
            name, version = header.pop("format"), int(header.pop("version"))
        if name != f"pursuit-collab {self.name}":
            raise ValueError(f"{path} is a {sanitize_text(name)} file, not a {self.name} file.")
        if version > self.version:
            raise ValueError(
                f"{path} has {self.name} format version {version}, and this release reads up to "
                f"{self.version}. Upgrade pursuit-collab."
            )
        if version == self.version or not self.upgrade:
            return header
        with wrap_parse_errors(f"{path} is damaged"):
            return self.upgrade(header, version)

    def write_json(self, path: PathLike, header: Mapping[str, Any]) -> None:
        """Write `header` to `path` atomically."""
        write_bytes(path, f"{self.serialize(header, indent=1)}\n".encode())

    def read_json(self, path: PathLike) -> dict[str, Any]:
        """Return the header that `write_json` wrote to `path`."""
        return self.parse(Path(path).read_text(encoding="utf-8", errors="replace"), path)

    def write_arrays(
        self, path: PathLike, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]
    ) -> None:
        """Write `arrays` and `header` to `path` atomically, as safetensors."""
        tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        metadata = {"header": self.serialize(header)}
        with replace_atomically(path) as temporary_path:
            temporary_path.touch()
            mode = temporary_path.stat().st_mode  # safetensors would ignore the umask.
            try:
                safetensors.numpy.save_file(tensors, temporary_path, metadata)
            except safetensors.SafetensorError as error:
                raise OSError(str(error)) from None
            temporary_path.chmod(mode)

    def read_arrays(self, path: PathLike) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Return the arrays and the header that `write_arrays` wrote to `path`."""
        message = f"{path} is truncated, or not a {self.name} file"
        with wrap_parse_errors(message), safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("header", "")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return arrays, self.parse(text, path)

"""Import the zoo exactly once, even if the user has an `agents` package or directory.

The zoo normally loads as `agents`. If user code shadows that package or one of its modules, it loads
as `_pursuit.zoo` instead, so its modules must import each other relatively.
"""

import functools
import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_ZOO_DIRECTORY = Path(__file__).resolve().parents[1] / "agents"
__path__ = [str(_ZOO_DIRECTORY)]


def import_module(name: str) -> ModuleType:
    """Import the module `name`. A name in `agents` refers to the zoo, never to the user's code."""
    if name.startswith("agents.") and is_shadowed():
        name = __name__ + name.removeprefix("agents")
    return importlib.import_module(name)


@functools.cache
def is_shadowed() -> bool:
    """Return whether user code takes the name `agents` or the name of one of the zoo's modules.

    The working directory counts, because resolving `"module:name"` adds it to `sys.path` later.
    """
    for spec in (importlib.util.find_spec("agents"), PathFinder.find_spec("agents", [os.getcwd()])):
        if spec and spec.origin and Path(spec.origin).resolve().parent != _ZOO_DIRECTORY:
            return True
    user_directories = _find_user_directories([os.getcwd(), *sys.path])
    return bool(_list_modules(user_directories) & _list_modules(__path__))


def _find_user_directories(search_path: Iterable[str]) -> list[str]:
    candidates = dict.fromkeys(Path(entry, "agents").resolve() for entry in search_path)
    return [str(path) for path in candidates if path != _ZOO_DIRECTORY and os.path.isdir(path)]


def _list_modules(directories: list[str]) -> set[str]:
    return {module.name for module in pkgutil.iter_modules(directories)}


class PackagePath(Sequence[str]):
    """`agents.__path__`: the zoo and the user's `agents` directories on the current `sys.path`."""

    def _list_directories(self) -> list[str]:
        user_directories = _find_user_directories(sys.path)
        return user_directories + __path__ if is_shadowed() else __path__ + user_directories

    def __getitem__(self, index: Any) -> Any:
        return self._list_directories()[index]

    def __len__(self) -> int:
        return len(self._list_directories())


class RedirectingImporter(Loader):
    """Resolves `agents.<module>` to `_pursuit.zoo.<module>`, unless the user has such a module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Return a spec if `name` is one of the zoo's modules, or else None."""
        if not name.startswith("agents."):
            return None
        zoo_modules = _list_modules(__path__) - _list_modules(_find_user_directories(sys.path))
        return ModuleSpec(name, self) if name.split(".")[1] in zoo_modules else None

    def exec_module(self, module: ModuleType) -> None:
        """Replace the placeholder `module` with the zoo's module."""
        sys.modules[module.__name__] = import_module(module.__name__)

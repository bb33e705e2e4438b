"""Leave the user's policies and random generators as an evaluation found them."""

import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from _pursuit.random_state import wrap_generator
from collab_wrappers.simulators.snapshot import MAX_ITEMS, StateSnapshot
from pursuit_env.policies.adapters import per_agent
from pursuit_env.policies.inference import use_eval_mode
from pursuit_env.policies.resolver import import_object, is_import_path

_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}


@contextmanager
def preserve_user_state(*policies: Any) -> Iterator[None]:
    """Run the block with torch modules in eval mode, then restore `policies` and all generators.

    Args:
        policies: Anything that `evaluate` accepts as a team or a prey.
    """
    snapshot, vmas_state = _PolicySnapshot(policies), _get_vmas_random_state()
    saved_vmas_state = list(vmas_state)
    try:
        with use_eval_mode(snapshot.modules):
            yield
    finally:
        snapshot.restore()
        vmas_state[:] = saved_vmas_state


def _get_vmas_random_state() -> list[Any]:
    """Return the generator states that all VMAS environments share, if VMAS is imported."""
    module = sys.modules.get("vmas.simulator.environment.environment")
    return module.Environment.vmas_random_state if module else []


class _PolicySnapshot(StateSnapshot):
    """The attributes, buffers and generators of every object that some policies reference.

    Of a library's objects, such as a numba dispatcher, only the torch modules and generators are
    saved: their other state is a cache that must not be rolled back.

    Attributes:
        modules: The torch modules that were found.
    """

    def __init__(self, policies: Iterable[Any]) -> None:
        self.modules: list[Any] = []
        self._visited_ids: set[int] = set()
        super().__init__(self._expand_functions(_import_policies(policies)))

    def save_object(self, item: Any) -> Any:
        if _is_torch_module(item):
            self.modules.append(item)
        elif _is_library_object(item):
            values = vars(item).values()
            return [value for value in values if _is_torch_module(value) or wrap_generator(value)]
        children = list(super().save_object(item))
        if len(children) > MAX_ITEMS:
            return []
        methods = [] if _is_library_code(type(item)) else vars(type(item)).values()
        return self._expand_functions([*children, *filter(inspect.isfunction, methods)])

    def _expand_functions(self, items: Iterable[Any], unpack: bool = False) -> list[Any]:
        """Replace each function in `items` with the objects that it captures.

        A container that a function captures is unpacked, not saved: it is usually the caller's log.
        """
        expanded = []
        for item in items:
            if isinstance(item, types.FunctionType | types.MethodType | functools.partial):
                children = _get_captured_values(item)
            elif unpack and isinstance(item, list | tuple | set | dict):
                children = item.values() if isinstance(item, dict) else item
            else:
                expanded.append(item)
                continue
            if id(item) not in self._visited_ids and len(children) <= MAX_ITEMS:
                self._visited_ids.add(id(item))
                expanded += self._expand_functions(children, unpack=True)
        return expanded


def _import_policies(policies: Iterable[Any]) -> Iterator[Any]:
    """Yield each policy of nested lists and dicts, and for a `"module:name"` string what it names."""
    for policy in policies:
        if isinstance(policy, list | tuple):
            yield from _import_policies(policy)
        elif isinstance(policy, dict):
            yield from _import_policies(policy.values())
        elif is_import_path(policy):
            yield import_object(policy)
        else:
            yield policy


def _get_captured_values(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return [function.func, *function.args, *function.keywords.values()]
    if isinstance(function, types.MethodType):
        return [function.__self__, function.__func__]
    values = [*(function.__defaults__ or ()), *vars(function).values()]
    with suppress(ValueError):  # A variable of the enclosing scope is still unassigned.
        variables = inspect.getclosurevars(function)
        values += variables.nonlocals.values()
        values += () if _is_library_code(function) else variables.globals.values()
    return values


def _is_torch_module(item: Any) -> bool:
    return "torch" in sys.modules and isinstance(item, sys.modules["torch"].nn.Module)


def _is_library_code(definition: Any) -> bool:
    """Test whether a class or function belongs to Python or to an installed package."""
    name = definition.__module__ or ""
    path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    is_installed = not _LIBRARY_DIRECTORIES.isdisjoint(path.parts)
    return is_installed or name.partition(".")[0] in sys.stdlib_module_names


def _is_library_object(item: Any) -> bool:
    """Test whether `item` is a library's instance that an evaluation neither resets nor seeds."""
    return (
        hasattr(item, "__dict__")
        and not isinstance(item, dict | list | type | types.ModuleType)
        and not isinstance(item, per_agent | types.SimpleNamespace)
        and not (hasattr(type(item), "reset") or hasattr(type(item), "seed"))
        and (_is_library_code(type(item)) or "__wrapped__" in vars(item))  # a compiled function
    )

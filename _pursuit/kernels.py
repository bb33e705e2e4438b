"""Decorators that compile hot loops with numba and cache them on disk.

numba embeds a kernel's constants and helpers in its machine code, but invalidates the cache only
when the kernel's own file changes. Each cache is therefore named after a hash of all of them, and
a kernel must be defined below the constants that it uses.
"""

import gc
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

_CONSTANT_TYPES = (int, float, str, tuple, slice, np.generic)
_DECORATOR_NAMES = {"compile_kernel", "compile_in_place", "compile_inline"}
# No `fastmath`: chaotic trajectories must be reproducible bit for bit.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


def _hash_module(namespace: Mapping[str, Any]) -> str:
    """Hash a module's name and source, and the constants and kernels in its `namespace`."""
    source = Path(namespace["__file__"]).read_bytes()
    digest = hashlib.sha256(namespace["__name__"].encode() + source)
    for name, value in namespace.items():
        if is_jitted(value):
            digest.update(value.py_func.__qualname__.encode())
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, _CONSTANT_TYPES) and not name.startswith("__"):
            digest.update(repr(value).encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(repr(vars(value).get("_fields")).encode())
        elif isinstance(value, ModuleType) and _DECORATOR_NAMES & vars(value).keys():
            digest.update(_hash_module(vars(value)).encode())
    return digest.hexdigest()[:12]


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Garbage collection takes a sixth of the compilation time, and frees little memory."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile_function(function: Callable[..., Any], **options: Any) -> Any:
    function.__qualname__ += "_" + _hash_module(function.__globals__)
    options |= _OPTIONS
    try:
        compiled: Any = numba.njit(function, cache=True, **options)
    except RuntimeError:  # Neither the installation nor the user's cache directory is writable.
        compiled = numba.njit(function, **options)
    if is_jitted(compiled):  # NUMBA_DISABLE_JIT leaves a Python function.
        vars(compiled)["compile"] = _disable_garbage_collection()(compiled.compile)
    return compiled


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a `function` that may allocate arrays."""
    return _compile_function(function, _nrt=True)


def compile_in_place(function: Callable[..., Any]) -> Any:
    """Compile a `function` that allocates no array. Without reference counts it compiles faster."""
    return _compile_function(function, _nrt=False)


def compile_inline(function: Callable[..., Any]) -> Any:
    """Inline a `function` that allocates no array into its callers. Python must never call it."""
    return _compile_function(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def compile_for_types(function: Any, *examples: Any) -> Callable[..., Any]:
    """Return the kernel `function` for exactly the types of `examples`, without type dispatch.

    Dispatch on a few named tuples takes longer than a step of one world.
    """
    return function.compile(tuple(map(numba.typeof, examples))) if is_jitted(function) else function

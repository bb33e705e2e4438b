"""Save, seed and restore the random generators that user code draws from."""

import itertools
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

_call_seeds: ContextVar[Iterator[int] | None] = ContextVar("call_seeds", default=None)
_SEED_STRIDE = 0x9E3779B1  # between calls; the rows of one call use consecutive seeds


class RandomSource(NamedTuple):
    """A random generator of Python, NumPy or torch, behind one interface."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[int], Any]


def wrap_generator(generator: Any) -> RandomSource | None:
    """Return a `RandomSource` for `generator`, or None if it is not a random generator."""
    if generator is random or isinstance(generator, random.Random):
        return RandomSource(generator.getstate, generator.setstate, generator.seed)
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return RandomSource(
            lambda: generator.get_state(legacy=False),
            generator.set_state,
            lambda seed: generator.seed(seed % 2**32),
        )
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return RandomSource(
            lambda: bits.state,
            lambda state: setattr(bits, "state", state),
            lambda seed: setattr(bits, "state", type(bits)(seed).state),
        )
    if (torch := sys.modules.get("torch")) and isinstance(generator, torch.Generator):
        return RandomSource(
            generator.get_state,
            generator.set_state,
            lambda seed: generator.manual_seed(seed % 2**63),
        )
    return None


def get_global_sources() -> list[RandomSource]:
    """Return the global generators of Python, NumPy and, if it is imported, torch."""
    generators: list[Any] = [random, np.random]
    if torch := sys.modules.get("torch"):
        generators += [torch.default_generator, *torch.cuda.default_generators]
    return list(filter(None, map(wrap_generator, generators)))


@contextmanager
def preserve_sources(sources: list[RandomSource]) -> Iterator[None]:
    """Restore the state of `sources` when the block ends."""
    with ExitStack() as stack:
        for source in sources:
            stack.callback(source.set_state, source.get_state())
        yield


def seed_sources(seed: int) -> None:
    """Seed the global generators."""
    for source in get_global_sources():
        source.seed(seed)


@contextmanager
def seed_global_sources(seed: int) -> Iterator[None]:
    """Seed the global generators and `draw_call_seed` for the duration of the block."""
    previous_seeds = _call_seeds.get()
    with preserve_sources(get_global_sources()):
        seed_sources(seed)
        _call_seeds.set(itertools.count(seed + _SEED_STRIDE, _SEED_STRIDE))
        try:
            yield
        finally:
            _call_seeds.set(previous_seeds)


def draw_call_seed() -> int | None:
    """Return the seed for the next policy call, or None outside `seed_global_sources`."""
    seeds = _call_seeds.get()
    return None if seeds is None else next(seeds)

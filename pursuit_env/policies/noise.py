"""Give each world, agent and step of a per-agent policy its own random numbers.

With one shared stream, an agent that draws only in some states would shift the noise of every later
call, and a change to one agent's observation would appear to affect its teammates.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from _pursuit.random_state import RandomSource, get_global_sources, wrap_generator


class NoisePairing:
    """Seeds, before each call, the global generators and attribute generators that a policy uses.

    Seeding takes longer than a typical call, so a generator is seeded only after its first use.
    """

    def __init__(self) -> None:
        self._used_keys: set[int | str] = set()  # indices of global sources, or attribute names

    @contextmanager
    def seed_batch(self, function: Any, seed: int | None) -> Iterator[Callable[[Any, int], None]]:
        """Yield `seed_call(function, call_index)`, which does nothing if `seed` is None.

        Args:
            function: The policy, or any one of its per-world copies.
            seed: The seed of the first call in this batch.
        """
        if seed is None:
            yield lambda function, call_index: None
            return
        sources: dict[Any, RandomSource] = dict(enumerate(get_global_sources()))
        for name, value in getattr(function, "__dict__", {}).items():
            if source := wrap_generator(value):
                sources[name] = source
        states = {key: source.get_state() for key, source in sources.items()}
        used_keys = [key for key in sources if key in self._used_keys]

        def seed_call(function: Any, call_index: int) -> None:
            for offset, key in enumerate(used_keys):
                value = getattr(function, key, None) if isinstance(key, str) else None
                source = wrap_generator(value) or sources[key]
                source.seed(seed + call_index * len(used_keys) + offset)

        yield seed_call
        for key, source in sources.items():
            if key in used_keys or not _is_equal(source.get_state(), states[key]):
                self._used_keys.add(key)
            if key in used_keys:
                source.set_state(states[key])  # Other policies and the simulator share the globals.


def _is_equal(state: Any, other_state: Any) -> bool:
    if isinstance(state, dict):
        return all(map(_is_equal, state.values(), other_state.values()))
    return state == other_state if isinstance(state, tuple) else np.array_equal(state, other_state)

"""Counter-based random streams (SplitMix64).

A stream is a 64-bit key, and its n-th number depends only on the key and n. A world's initial
state is therefore independent of the batch size, and no stream affects another.
"""

import hashlib

import numpy as np

from _pursuit.checks import check_integer
from _pursuit.kernels import compile_in_place, compile_inline, compile_kernel

STRIDE = np.uint64(0x9E3779B97F4A7C15)  # Adding it to a key skips the stream's first number.


def create_root_key(seed: int | None) -> np.ndarray:
    """Return a uint64 key of shape (1,) from `seed`, or from system entropy if it is None."""
    if seed is not None:
        check_integer("seed", seed, 0)
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


def hash_to_seed(values: np.ndarray) -> int:
    """Return a seed that depends only on the bytes of `values`."""
    return int.from_bytes(hashlib.blake2b(values.tobytes(), digest_size=8).digest())


def derive_seed(seed: int, *labels: int) -> int:
    """Return a seed that is independent of `seed` and of those derived with other `labels`."""
    return int(np.random.SeedSequence(seed, spawn_key=labels).generate_state(1, np.uint64)[0] >> 1)


@compile_inline
def _generate_bits(key: np.uint64, counter: int) -> np.uint64:
    bits = key + (np.uint64(counter) + np.uint64(1)) * STRIDE
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compile_inline
def sample_uniform(key: np.uint64, counter: int) -> float:
    """Return number `counter` of the stream `key`, uniform in [-1, 1)."""
    return float(_generate_bits(key, counter) >> np.uint64(11)) * 2.0**-52 - 1.0


@compile_kernel
def spawn_keys(keys: np.ndarray, first: int, count: int) -> np.ndarray:
    """Return `count` child keys of each of `keys`, from child `first` on: shape (count, n_keys)."""
    child_keys = np.empty((count, keys.size), np.uint64)
    for child in range(count):
        for index in range(keys.size):
            child_keys[child, index] = _generate_bits(keys[index], first + child)
    return child_keys


@compile_in_place
def shuffle_prefix(key: np.ndarray, order: np.ndarray, count: int) -> None:
    """Move `count` random entries to the front of `order` (Fisher-Yates). `key` has shape (1,)."""
    for i in range(count):
        j = i + int((sample_uniform(key[0], i) + 1) / 2 * (len(order) - i))
        order[i], order[j] = order[j], order[i]

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from collab_wrappers.simulators.snapshot import StateSnapshot


@pytest.mark.parametrize(
    "generator, sample",
    [
        (random.Random(0), random.Random.random),
        (np.random.default_rng(0), np.random.Generator.random),
        (np.random.RandomState(0), np.random.RandomState.rand),
        (np.random.PCG64(0), np.random.PCG64.random_raw),
        (torch.Generator(), lambda generator: torch.rand(1, generator=generator).item()),
    ],
)
def test_a_reachable_generator_is_tracked_and_restored(generator, sample):
    snapshot = StateSnapshot(SimpleNamespace(generators=[generator]))
    assert not snapshot.has_changed()
    expected = sample(generator)
    assert snapshot.has_changed()
    snapshot.restore()
    assert sample(generator) == expected

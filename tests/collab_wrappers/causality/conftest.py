import importlib
from pathlib import Path

import numpy as np
import pytest

from collab_wrappers import ccm
from collab_wrappers.causality.embedding import Embedding
from collab_wrappers.causality.link import LinkFinder
from collab_wrappers.causality.series import align_series
from collab_wrappers.causality.significance import SignificanceOptions
from collab_wrappers.crossmap.embedding import Timeline


@pytest.fixture(scope="session")
def synthetic():
    """`benchmarks/ccm_tests.py`, which generates series with known ground truth."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
        return importlib.import_module("ccm_tests")


@pytest.fixture(scope="session")
def run_independence_test():
    """Return a function that runs `ccm`'s default test without the costly lag search and curve."""

    def run_test(cause, effect, surrogates=999):
        cause, effect = align_series({"cause": cause, "effect": effect})
        embedding = Embedding(effect, Timeline(effect.lengths), None, None, None)
        options = SignificanceOptions("auto", None, surrogates, 0)
        return LinkFinder(embedding, None, True, options).tester.run(cause)

    return run_test


@pytest.fixture(scope="session")
def compute_false_positive_rate(run_independence_test):
    """Return a function that counts links, and dependent pairs whose direction is undetermined."""

    def is_positive(cause, effect, surrogates):
        if not run_independence_test(cause, effect, surrogates).p_value <= 0.05:
            return False
        result = ccm(cause=cause, effect=effect, samples=1, surrogates=surrogates)
        return result.undetermined or result.p_value <= 0.05

    def compute_rate(generate, n, run_count, surrogates=99):
        rng = np.random.default_rng(2)
        return np.mean([is_positive(*generate(rng, n), surrogates) for _ in range(run_count)])

    return compute_rate

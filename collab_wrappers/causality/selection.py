"""Selection of the most powerful test of independence that is valid for two series."""

import math
from collections.abc import Sequence

from collab_wrappers.causality import significance
from collab_wrappers.causality.embedding import Embedding, InsufficientDataError
from collab_wrappers.causality.series import Series
from collab_wrappers.causality.significance import IndependenceTest, SignificanceOptions

_PREFERRED_SWAP_EPISODES = 6  # These allow a p-value of 1/720.


class IndependenceTester:
    """Tests any number of causes against `effect` at `lags`. Each test is built on first use."""

    def __init__(
        self, effect: Embedding, lags: Sequence[int], options: SignificanceOptions
    ) -> None:
        self._effect, self._lags, self._options = effect, lags, options
        self._tests: dict[str, IndependenceTest | None] = {}

    def run(self, cause: Series) -> significance.Significance:
        """Run the requested test on `cause`, or for `"auto"` the best valid one."""
        if not self._options.surrogates:
            return significance.UNTESTED
        name = self._options.test
        test = self._select_test(cause) if name == "auto" else self._get_test(name)
        return test.run(cause) if test else significance.UNTESTED

    def _select_test(self, cause: Series) -> IndependenceTest | None:
        swap = self._get_test("episode swap")
        if swap and swap.p_floor <= 1 / math.factorial(_PREFERRED_SWAP_EPISODES):
            return swap
        if self._effect.series.diagnostics.is_short_memory or cause.diagnostics.is_short_memory:
            return self._get_test("block shuffle")
        if (
            swap and swap.p_floor <= significance.ALPHA
        ):  # exact under any baseline that episodes share
            return swap
        # A trend may have a shape that no baseline fits.
        if not cause.diagnostics.has_trend and cause.residuals.diagnostics.is_short_memory:
            return self._get_test("block shuffle")
        return self._get_test("time shift") or swap

    def _get_test(self, name: str) -> IndependenceTest | None:
        """Return the test called `name`, or None if the effect is too short for it."""
        if name not in self._tests:
            test_class = significance.TEST_CLASSES[name]
            if name == "time shift" and self._options.test == "auto":
                test_class = significance.ResidualShiftTest
            try:
                options = self._options._replace(test=name)
                self._tests[name] = test_class(self._effect, self._lags, options)
            except InsufficientDataError:
                self._tests[name] = None
        return self._tests[name]

"""The thresholds and the rule of the verdict."""

from collab_wrappers import Estimate

RESPONSE_LEVEL = 0.0025  # Strength, benefit and two scores share a false-positive rate of 1%.
ROUNDING_TOLERANCE = 1e-4  # for values of order 1: a thousand times float32's resolution
SMALLEST_BENEFIT = 0.05  # in SDs of the return, so that scaling or shifting rewards has no effect
VERDICTS = {
    "independent": "no response to teammates was found",
    "inconclusive": "no response was found in what was tested",
    "responsive": "it responds to its teammates, but no effect on its return was shown",
    "collaborative": "it responds to its teammates, and that helps",
    "counterproductive": "it responds to its teammates, and that hurts",
    "not measured": "the benefit was not measured",
}


def decide_verdict(
    responds: bool, benefit: Estimate | None, smallest_benefit: float, untested: str
) -> tuple[str, str]:
    """Return a key of `VERDICTS`, and its reason.

    Args:
        responds: Whether any metric shows a response to teammates.
        untested: Describes what the evaluation could not test, if anything.
    """
    if benefit is None:
        verdict = "not measured"
    elif not responds:
        verdict = "inconclusive" if untested else "independent"
    elif benefit.p_value > 0.05 or abs(benefit.mean) < smallest_benefit:
        verdict = "responsive"
    else:
        verdict = "collaborative" if benefit.mean > 0 else "counterproductive"
    reason = VERDICTS[verdict]
    if verdict == "responsive" and benefit and benefit.p_value <= 0.05:
        reason = (
            f"it responds to its teammates, and that {'helps' if benefit.mean > 0 else 'hurts'} by "
            f"a significant but small amount (under {smallest_benefit:.2g})"
        )
    return verdict, f"{reason}; {untested}" if untested else reason

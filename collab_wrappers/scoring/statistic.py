"""The cross-map statistic: a teammate's state vector, the neighbour count and the lag."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from _pursuit.checks import check_choice, check_integer
from collab_wrappers.crossmap.embedding import Timeline, mark_complete_rows, standardize_columns


def _embed_delays(positions: np.ndarray, offsets: np.ndarray, timeline: Timeline) -> np.ndarray:
    return timeline.apply_lags(positions, (0, 5, 10)).reshape(len(positions), -1)


def _embed_velocity(positions: np.ndarray, offsets: np.ndarray, timeline: Timeline) -> np.ndarray:
    return np.hstack([positions - timeline.apply_lags(positions, (1,))[:, 0], offsets])


def _embed_swerve(positions: np.ndarray, offsets: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Return velocity, offset and swerve: the residual of velocity regressed on the previous step.

    A weak response is a small change to a velocity that momentum and the prey mostly determine. As
    a standardized coordinate of its own, the residual affects which states are neighbours.
    """
    states = _embed_velocity(positions, offsets, timeline)
    velocity = states[:, : positions.shape[1]]
    bearing = offsets / np.maximum(np.sqrt((offsets**2).sum(axis=1, keepdims=True)), 1e-300)
    previous = standardize_columns(timeline.apply_lags(np.hstack([states, bearing]), (1,))[:, 0])
    regressors = np.hstack([previous, np.ones((len(positions), 1))])
    is_complete = mark_complete_rows(regressors) & mark_complete_rows(states)
    coefficients = np.linalg.lstsq(regressors[is_complete], velocity[is_complete], rcond=1e-9)[0]
    return np.hstack([states, velocity - regressors @ coefficients])


def _embed_motion(positions: np.ndarray, offsets: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Return velocity and swerve, for a pendulum whose tip is relative to the teammate."""
    velocity, _, swerve = np.hsplit(_embed_swerve(positions, offsets, timeline), 3)
    return np.hstack([velocity, swerve])


STATE_FUNCTIONS: dict[str, Callable[[np.ndarray, np.ndarray, Timeline], np.ndarray]] = {
    "delays": _embed_delays,
    "velocity": _embed_velocity,
    "swerve": _embed_swerve,
    "motion": _embed_motion,
}
"""Each maps a teammate's positions and prey offsets, both (n, n_axes), to states (n, state_size).
A state that would span the start of an episode is NaN."""


@dataclass(frozen=True, kw_only=True)
class Statistic:
    """A cross-map statistic. The test against redrawn pendulums is exact for any field values."""

    state: str = (
        "swerve"  # "velocity" omits the residual, "motion" the prey; the study's is "delays"
    )
    neighbours: int = 5  # per estimate
    lag: int = 3  # steps by which the recovered pendulum position precedes the state
    exclusion: int = 50  # states within this many steps of each other are never neighbours
    surrogates: int = 199  # redrawn pendulums; the smallest p-value is 1 / (surrogates + 1)

    def __post_init__(self) -> None:
        check_choice("state", self.state, STATE_FUNCTIONS)
        check_integer("neighbours", self.neighbours, 1, 500)
        check_integer("lag", self.lag, 0)
        check_integer("exclusion", self.exclusion, 0)
        check_integer("surrogates", self.surrogates, 1, 9_999)


DEFAULT_STATISTIC = Statistic()
DELAY_EMBEDDING = Statistic(state="delays", neighbours=7, lag=0)  # the study's: E = 3, τ = 5

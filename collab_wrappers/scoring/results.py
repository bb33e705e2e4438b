"""The result objects behind `info["collaboration"]`, and `measure`, which computes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from _pursuit.checks import check_integer
from _pursuit.protocols import Cast, Info
from collab_wrappers.crossmap.skill import compute_rank_p_value
from collab_wrappers.recording.trajectory import Trajectory, deduplicate_episodes
from collab_wrappers.scoring.block import MIN_STATES, Block, UnmeasurableError
from collab_wrappers.scoring.statistic import DEFAULT_STATISTIC, DELAY_EMBEDDING, Statistic

INFO_KEY = "collaboration"


@dataclass(frozen=True)
class Curve:
    """Skill against library size, with the mean and SD of the surrogate pendulums' skills."""

    library_sizes: list[float]
    skill: list[float]
    chance: list[float] = field(default_factory=list)  # empty without a pendulum
    chance_sd: list[float] = field(default_factory=list)

    @classmethod
    def average(cls, curves: Sequence[Curve]) -> Curve:
        """Return the mean of independent `curves`, which must have a chance level."""
        rows = [[curve.library_sizes, curve.skill, curve.chance] for curve in curves]
        sd = np.linalg.norm([curve.chance_sd for curve in curves], axis=0) / len(curves)
        return cls(*np.vstack([np.mean(rows, axis=0), sd]).tolist())


@dataclass(frozen=True)
class ScoreOverTime:
    """The score in successive windows of an episode, and its SD under the null hypothesis."""

    steps: list[float]  # the midpoint of each window
    score: list[float]
    chance_sd: list[float]

    @classmethod
    def average(cls, series: Sequence[ScoreOverTime]) -> ScoreOverTime:
        """Return the mean of `series`, which come from independent episodes of equal length."""
        sd = np.linalg.norm([episode.chance_sd for episode in series], axis=0) / len(series)
        score = np.mean([episode.score for episode in series], axis=0)
        return cls(series[0].steps, score.tolist(), sd.tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The measurement of one long episode, or of one block of short ones."""

    _KEYS: ClassVar[tuple[str, ...]] = ("n_steps", "valid")

    cast: Cast
    statistic: Statistic
    episodes: Sequence[Trajectory] = ()
    reason: str = ""  # why the result is not valid
    id: int = 0  # equal for results that share an episode, so that summaries count them once

    def entries(self) -> Info:
        """Return the result's values by info key."""
        return {key: float(getattr(self, key)) for key in self._KEYS}

    def __repr__(self) -> str:
        keys = [key for key in self._KEYS if key not in ("valid", "id")]
        values = ", ".join(f"{key}={getattr(self, key):.4g}" for key in keys)
        return f"{type(self).__name__}({values if self.valid else f'not valid: {self.reason}'})"

    @property
    def valid(self) -> bool:
        """Whether anything could be measured. If not, `reason` says why."""
        return not self.reason

    @property
    def n_steps(self) -> int:
        """The total number of steps in `episodes`."""
        return sum(episode.n_steps for episode in self.episodes)

    def _build_block(self) -> tuple[Block, list[int]]:
        """Return the block of `episodes`, and the library sizes of its convergence curve."""
        if not self.valid:
            raise ValueError(f"This result is not valid, so it has no curve: {self.reason}.")
        block = Block(self.episodes, self.statistic)
        sizes = np.geomspace(MIN_STATES, block.max_library_size, 6).round().astype(int)
        return block, sorted(set(sizes.tolist()))


@dataclass(frozen=True, eq=False, repr=False)
class Collaboration(Result):
    """Evidence that the team responded to the pendulum; not how strongly, nor whether it helped."""

    _KEYS = ("score", "p_value", "skill", "chance", "convergence", "n_steps", "valid", "id")

    pairs: Sequence[tuple[int, int]] = ()  # (probe, teammate), as indices into `cast.team`
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Shape (n_pairs,): each pair's fraction of the states."""
    pair_skills: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    """Shape (n_pairs, 1 + surrogates): the skill for the real pendulum, then for redrawn ones."""
    convergence: float = 0.0  # the skill with the full library, minus that with 50 states

    @cached_property
    def _skills(self) -> np.ndarray:
        return self.weights @ self.pair_skills

    @property
    def skill(self) -> float:
        """The correlation of the pendulum's position with its estimate, averaged over teammates."""
        return float(self._skills[0])

    @property
    def null(self) -> np.ndarray:
        """The null distribution: the skill for each redrawn pendulum, shape (surrogates,)."""
        return self._skills[1:]

    @property
    def chance(self) -> float:
        """The mean of `null`."""
        return float(self.null.mean())

    @property
    def score(self) -> float:
        """`skill` minus `chance`; 0 if not valid."""
        return self.skill - self.chance

    @property
    def p_value(self) -> float:
        """The one-sided rank p-value of `skill` in `null`; 1 if not valid."""
        return compute_rank_p_value(self.skill, self.null)

    @property
    def influence(self) -> dict[tuple[str, str], tuple[float, float]]:
        """Score and p-value by (source, target), where only the target observed the pendulum.

        With several viewers this is empty: one that responds moves the prey, which carries the
        pendulum's signal into every teammate's state.
        """
        team = self.cast.team
        if not self.cast.isolated or not all(e.viewer or len(team) == 2 for e in self.episodes):
            return {}
        rows = zip(self.pairs, self.pair_skills[:, 0], self.pair_skills[:, 1:])
        return {
            (team[i], team[j]): (float(skill - null.mean()), compute_rank_p_value(skill, null))
            for (i, j), skill, null in rows
        }

    @property
    def measured(self) -> str:
        """A description of what the score is evidence of."""
        if not self.cast.isolated:
            return (
                "whether the probe moves its teammates by any path: their own response, but also "
                "collisions and other agents (such as a prey) that react to it"
            )
        viewers = {episode.viewer for episode in self.episodes}
        if len(viewers) == 1 and None not in viewers:
            return f"whether {viewers.pop()} responds to the probe, which nobody else can perceive"
        return "whether the team responds to the probe, which nothing else can perceive"

    @cached_property
    def curve(self) -> Curve:
        """The convergence curve and its chance level, computed on first use."""
        block, sizes = self._build_block()
        surrogate_count = min(self.statistic.surrogates, 99)
        _, weights, skills = block.compute_probe_skills(sizes, 2, surrogate_count)
        skill, null = np.hsplit(np.tensordot(weights, skills, 1), [1])
        return Curve(list(sizes), *np.array([skill[:, 0], null.mean(1), null.std(1)]).tolist())

    def over_time(self, stretches: int = 10) -> ScoreOverTime:
        """Return the score in each of `stretches` equal windows, with neighbours from all steps."""
        block, length = self._build_block()[0], max(e.n_steps for e in self.episodes) + 1
        check_integer("stretches", stretches, 1, length // 2)
        labels = block.timeline.time * stretches // length
        pairs, weights, skills = block.compute_probe_skills([block.max_library_size], 1, 99, labels)
        weights = weights * (np.arange(stretches)[:, None] == [label for label, _ in pairs])
        skills = weights @ skills[:, 0] / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        steps, null = (np.arange(stretches) + 0.5) * (length - 1) / stretches, skills[:, 1:]
        return ScoreOverTime(*np.array([steps, skills[:, 0] - null.mean(1), null.std(1)]).tolist())

    def entries(self) -> Info:
        """Return the result's values by info key. The influence matrices are [source, target]."""
        team = self.cast.team
        scores, counts = np.zeros((2, len(team), len(team)))
        for (source, target), (score, _) in self.influence.items():
            index = team.index(source), team.index(target)
            scores[index], counts[index] = score, 1
        return super().entries() | {"influence": scores, "influence_count": counts}


@dataclass(frozen=True, eq=False, repr=False)
class SharedMotion(Result):
    """How similarly teammates move. Agents that never observe each other can reach 1."""

    _KEYS = ("shared_motion", "n_steps", "valid")

    matrix: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))
    """[i, j]: how well j's past positions recover i's position; NaN where not measured."""

    measured = "how alike teammates move; without a probe this is no evidence of collaboration"

    @property
    def shared_motion(self) -> float:
        """The mean of `matrix`; 0 if not valid."""
        return float(np.nanmean(self.matrix))

    @cached_property
    def curve(self) -> Curve:
        """The convergence curve, computed on first use. It has no chance level."""
        block, sizes = self._build_block()
        skill = np.nanmean(block.compute_motion_skills(sizes, 2), axis=(1, 2))
        return Curve(list(sizes), skill.tolist())


def measure(episodes: Sequence[Trajectory], statistic: Statistic = DEFAULT_STATISTIC) -> Result:
    """Score episodes as one block.

    Args:
        episodes: Duplicates count once. With several, a state's neighbours come from the others.
        statistic: The cross-map statistic. Episodes without a probe use delay embedding instead.

    Returns:
        A `Collaboration` if the episodes have a probe, otherwise a `SharedMotion`.
    """
    episodes = deduplicate_episodes(episodes)
    cast, is_probed = episodes[0].cast, episodes[0].probe is not None
    statistic = statistic if is_probed else DELAY_EMBEDDING
    try:
        block = Block(episodes, statistic)
    except UnmeasurableError as error:
        return (Collaboration if is_probed else SharedMotion)(cast, statistic, episodes, str(error))
    common_fields = cast, statistic, episodes, "", min(episode.id for episode in episodes)
    sizes = [block.max_library_size]
    if not is_probed:
        return SharedMotion(*common_fields, block.compute_motion_skills(sizes, 1)[0])
    pairs, weights, skills = block.compute_probe_skills(sizes, 1, statistic.surrogates)
    small_library_skills = block.compute_probe_skills([MIN_STATES], 2, 0)[2]
    convergence = float(weights @ (skills[:, 0, 0] - small_library_skills[:, 0, 0]))
    return Collaboration(*common_fields, pairs, weights, skills[:, 0], convergence)

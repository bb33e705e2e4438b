"""The measured values of one team, their stored format, and how training seeds combine."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from _pursuit.storage import FileFormat
from collab_wrappers import Estimate, Summary
from collab_wrappers.scoring.results import Curve, ScoreOverTime
from collab_wrappers.scoring.summary import combine_p_values
from pursuit_lab.evaluation.metrics.benefit import Benefit, combine_channels
from pursuit_lab.evaluation.verdict import decide_verdict

type Matrix = list[list[float | None]]


def upgrade_measurement(team: dict[str, Any], version: int) -> dict[str, Any]:
    """Upgrade one team's JSON from format `version`."""
    if version == 1:  # Its matrix came from a common pendulum, so it is no `influence`.
        strength = asdict(Estimate.of([team["second_opinion"]]))
        return team | {"strength": strength, "influence": [], "common_pendulum": team["influence"]}
    if team["episode"] == Measurement.episode:
        return team
    third_party = {"long_episode": team["episode"], "short_scores": team["scores"]}
    return team | third_party | {"third_party": True}


MEASUREMENT = FileFormat("measurement", 3, upgrade_measurement)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One team against one prey. Matrices are [source][target]. What was not measured is None."""

    prey: str
    episode: str = "25-step episode"  # of `short_reward`, `short_scores` and the benefit
    long_episode: str = "long episode"  # of `rewards`, `scores`, `influence` and `over_time`
    third_party: bool = False  # If so, both kinds of episode are the environment's own.
    unit: str = "episodes"  # what intervals are over; or "training seeds"
    rewards: list[float]  # an agent's return in each long episode, without the pendulum
    short_reward: Estimate  # the return per `episode`, which is far less heavy-tailed
    captures: Estimate | None = None  # in the same episodes
    cross_play: Estimate | None = None  # `short_reward` with one agent from another training seed
    scores: Summary | None = None  # of long episodes with the pendulum
    short_scores: Summary | None = None  # of pooled short episodes with the pendulum
    pendulum_reaches: list[float] = field(default_factory=list)  # of local ones, one per seed
    unscored: str = ""  # why there is no score, although there are positions
    strength: Estimate | None = None
    channel_strengths: dict[str, Estimate] = field(default_factory=dict)
    benefits: Benefit | None = None  # of the `team`, of `agents[j]`, and of `pairs[i][j]`
    responds: bool = False  # whether any metric shows a response to teammates
    untested: str = ""  # what the evaluation could not test
    smallest_benefit: float = 0.0  # below which a significant benefit is called small
    seed_verdicts: list[str] = field(default_factory=list)
    influence: Matrix = field(default_factory=list)  # each agent's own score
    influence_p: Matrix = field(default_factory=list)
    common_pendulum: Matrix = field(default_factory=list)  # only in files of version 1
    over_time: ScoreOverTime | None = None
    study_protocol: Summary | None = None  # the scores under the study's protocol
    own_prey: Measurement | None = None  # the study's pairing: against the prey trained on it
    learning: list[list[dict[str, int | float]]] = field(default_factory=list)  # a curve per seed
    animation: str = field(default="", repr=False)  # a GIF, in base 64

    @property
    def reward(self) -> Estimate:
        """The return in long episodes. It is heavy-tailed, so compare `short_reward`."""
        return Estimate.of(self.rewards)

    @property
    def score(self) -> Estimate | None:
        """The score in long episodes, which describes the behaviour behind `reward`."""
        return self.scores.score if self.scores else None

    @property
    def short_score(self) -> Estimate | None:
        """The score in short episodes, which describes the behaviour behind `short_reward`."""
        return self.short_scores.score if self.short_scores else None

    @property
    def p_value(self) -> float | None:
        """The p-value of `score`, all episodes combined."""
        return self.scores.p_value if self.scores else None

    @property
    def benefit(self) -> Estimate | None:
        """The team's benefit, in return per `episode`."""
        return self.benefits.team if self.benefits else None

    @property
    def channel_benefits(self) -> dict[str, Estimate]:
        """The team's benefit from each channel, while the others stay real."""
        return self.benefits.channels if self.benefits else {}

    @property
    def verdict(self) -> str:
        """One of independent, inconclusive, responsive, collaborative and counterproductive."""
        return decide_verdict(self.responds, self.benefit, self.smallest_benefit, self.untested)[0]

    @property
    def reason(self) -> str:
        """The evidence for the verdict, and anything that was not tested."""
        return decide_verdict(self.responds, self.benefit, self.smallest_benefit, self.untested)[1]

    def to_json(self) -> dict[str, Any]:
        """Return the verdict and the estimates, then all fields."""
        summary = {name: getattr(self, name) for name in ("verdict", "reason", "p_value")}
        for name in ("reward", "score", "short_score", "benefit"):
            summary[name] = (estimate := getattr(self, name)) and asdict(estimate)
        return summary | asdict(self) | {"own_prey": self.own_prey and self.own_prey.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Measurement:
        """Invert `to_json`."""
        return msgspec.convert(data, cls)

    @classmethod
    def over_seeds(cls, runs: Sequence[Measurement]) -> Measurement:
        """Combine the trainings of one condition; with several, each one's mean is one value."""
        if len(runs) == 1:
            return runs[0]
        combiners: dict[str, Callable[[Any], Any]] = {
            "benefits": Benefit.from_seeds,
            "channel_strengths": combine_channels,
            "own_prey": cls.over_seeds,
            "over_time": ScoreOverTime.average,
            "influence": lambda matrices: _combine_cells(matrices, np.mean),
            "influence_p": lambda matrices: _combine_cells(matrices, combine_p_values),
            **dict.fromkeys(("scores", "short_scores", "study_protocol"), _combine_summaries),
            **dict.fromkeys(
                ("short_reward", "captures", "strength", "cross_play"),
                lambda estimates: Estimate.of(estimate.mean for estimate in estimates),
            ),
        }
        combined = {}
        for name, combine in combiners.items():
            values = [getattr(run, name) for run in runs]
            combined[name] = combine(values) if all(values) else min(values, key=bool)
        return replace(
            runs[0],
            unit="training seeds",
            rewards=[run.reward.mean for run in runs],
            responds=2 * sum(run.responds for run in runs) > len(runs),
            untested=max((run.untested for run in runs), key=len),
            smallest_benefit=float(np.mean([run.smallest_benefit for run in runs])),
            seed_verdicts=[run.verdict for run in runs],
            pendulum_reaches=[reach for run in runs for reach in run.pendulum_reaches],
            learning=[curve for run in runs for curve in run.learning],
            **combined,
        )


def _combine_cells(matrices: Sequence[Matrix], combine: Callable[[Any], Any]) -> Matrix:
    def combine_cell(*values: float | None) -> float | None:
        measured = [value for value in values if value is not None]
        return float(combine(measured)) if measured else None

    return [list(map(combine_cell, *rows)) for rows in zip(*matrices)]


def _combine_summaries(runs: Sequence[Summary]) -> Summary:
    curves = [run.curve for run in runs if run.curve]
    return Summary(
        [run.score.mean for run in runs],
        combine_p_values([run.p_value for run in runs]),
        float(np.mean([run.detected for run in runs])),
        curve=Curve.average(curves) if curves else None,
    )

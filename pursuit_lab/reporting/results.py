"""The results of `reproduce`, `evaluate` and `sweep`: verdicts, tables, figures and a report."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from _pursuit.checks import sanitize_text
from _pursuit.output.directory import OutputDirectory
from _pursuit.storage import FileFormat, PathLike, wrap_parse_errors
from collab_wrappers import Summary, plots
from pursuit_lab.evaluation.measurement import Measurement, upgrade_measurement
from pursuit_lab.evaluation.verdict import VERDICTS
from pursuit_lab.reporting import figures
from pursuit_lab.reporting.tables import (
    Row,
    Table,
    Tabular,
    flatten_estimates,
    format_p_value,
    render_template,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _upgrade_results(header: dict[str, Any], version: int) -> dict[str, Any]:
    teams = {name: upgrade_measurement(team, version) for name, team in header["teams"].items()}
    return header | {"teams": teams}


RESULTS = FileFormat("results", 3, _upgrade_results)
_FIGURE_FILES = ("verdicts.png", "verdicts.pdf", "verdicts.svg", "convergence.png", "tradeoff.png")
REPORT_FILES = ("report.html", "results.json", "table.tex", *_FIGURE_FILES)
_NOT_MEASURED = "-"
_SCORE = "how well a pendulum that replaces one teammate can be recovered from the others' motion"
_COLUMN_DESCRIPTIONS = {
    "short reward": "an agent's return per {episode}",
    "benefit": "the return that it loses per {episode} when everyone sees counterfactual teammates",
    "short score": _SCORE + ", in pooled {episode}s",
    "strength": "the change of an action when a teammate is swapped, in episodes of up to 250 steps",
    "cross-play": "the short reward when one member comes from a training with another seed",
    "reward": "an agent's return per {long_episode}",
    "score": _SCORE + ", per {long_episode}",
}


def describe_opponents(teams: Iterable[Measurement]) -> str:
    """Return a sentence that names the opponents of `teams`, or "" if there are none."""
    teams = list(teams)
    names = " or ".join(sorted({team.prey for team in teams if team.prey != "none"}))
    role = "Other agents" if any(team.third_party for team in teams) else "Prey"
    return names and f"{role}: {names}. "


def _describe_verdict(name: str, team: Measurement) -> str:
    return f"{name} {f'is {team.verdict}' if team.benefits else 'has no verdict'}: {team.reason}."


def build_footnotes(teams: Mapping[str, Measurement]) -> list[str]:
    """Return the reason for each verdict that an untested channel or a small benefit qualifies."""
    return [
        _describe_verdict(name, t) for name, t in teams.items() if t.reason != VERDICTS[t.verdict]
    ]


def format_verdict(team: Measurement) -> str:
    """Return the verdict of `team`, with the count of its training seeds that agree."""
    if not (seeds := team.seed_verdicts):
        return team.verdict
    return f"{team.verdict} ({seeds.count(team.verdict)} of {len(seeds)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Results(Tabular):
    """Measured teams. Printing gives the verdicts and the tables."""

    title: str
    teams: dict[str, Measurement]
    setup: dict[str, Any] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # the error message of each failed job
    notes: Sequence[str] = ()
    more_tables: Sequence[Table] = ()

    @staticmethod
    def load(path: PathLike) -> Results:
        """Read a `results.json`, or the one in a directory; that of `evaluate` as an `Evaluation`."""
        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
        data = RESULTS.read_json(path)
        with wrap_parse_errors(f"{path} is damaged"):
            data["teams"] = {name: Measurement.from_json(t) for name, t in data["teams"].items()}
            if "env" in data["setup"]:
                return Evaluation(name=next(iter(data["teams"])), **data)
            return Results(**data)

    def verdicts(self) -> list[str]:
        """Return a sentence per team, with its verdict and the reason."""
        no_evidence = " Every return was 0, so there is no evidence of a benefit either way."
        return [
            _describe_verdict(name, team)
            + no_evidence * bool(team.benefits and not team.benefits.earned)
            for name, team in self.teams.items()
        ]

    def rows(self) -> list[Row]:
        """Return a dict per team for `pandas.DataFrame`, with None for what was not measured."""
        keys = ["short_reward", "reward", "captures", "short_score", "score", "strength", "benefit"]
        keys += ["cross_play"] * any(team.cross_play for team in self.teams.values())
        return [
            {"team": name, "prey": team.prey, "verdict": team.verdict, "reason": team.reason}
            | flatten_estimates({key: getattr(team, key) for key in keys})
            | {
                "p_value": team.p_value,
                "short_score_p_value": team.short_scores.p_value if team.short_scores else None,
                "benefit_p_value": team.benefit.p_value if team.benefit else None,
                "short_episode": team.episode,
                "episode": team.long_episode,
            }
            | _flatten_channels(team)
            for name, team in self.teams.items()
        ]

    def tables(self) -> list[Table]:
        """Return the tables of the verdicts, long episodes, channels, the study's test and failures.

        A score is in the table of the episodes that it was measured on, beside their return.
        Empty tables are omitted, and "-" marks a value that was not measured.
        """
        teams = self.teams.values()
        caption = f"{describe_opponents(teams)}± is the 95% interval over {self._join('unit')}"
        has_cross_play = any(team.cross_play for team in teams)
        short = "" if any(team.third_party for team in teams) else "short "
        header = [f"{short}reward", "benefit", "benefit p", f"{short}score", f"{short}score p"]
        main = Table(
            f"Per {self._join('episode')}. {caption}",
            ["team", "verdict", *header, "strength", *["cross-play"] * has_cross_play],
            [[name, *_format_main_cells(t, has_cross_play)] for name, t in self.teams.items()],
            build_footnotes(self.teams),
        )
        long_episodes = Table(
            f"Per {self._join('long_episode')}. {caption}",
            ["team", "reward", "score", "score p"],
            [
                [name, f"{team.reward:,.0f}", *_format_score_cells(team.scores)]
                for name, team in self.teams.items()
                if not team.third_party
            ],
        )
        header = ["median reward", "score", "detected", "study's score", "study's detected"]
        paired = {name: team.own_prey or team for name, team in self.teams.items()}
        study = Table(
            "The study's test: each team meets the prey of its training. Under the study's protocol "
            "the prey sees the pendulum too. All columns but the first are from long episodes",
            ["team", "short reward", *header],
            [[name, *_format_study_cells(t)] for name, t in paired.items() if t.study_protocol],
        )
        channels = Table(
            "By channel, while the others stay real",
            ["team", "channel", "benefit", "benefit p", "strength"],
            [
                [name, channel, *_format_channel_cells(team, channel)]
                for name, team in self.teams.items()
                for channel in team.channel_benefits | team.channel_strengths
                if team.third_party
            ],
        )
        failures = Table("Failed jobs", ["job", "why"], list(self.failures.items()))
        tables = (main, long_episodes, channels, study, *self.more_tables, failures)
        return [table for table in tables if table.rows]

    def _join(self, attribute: str) -> str:
        return " or ".join(sorted({getattr(team, attribute) for team in self.teams.values()}))

    def _describe_columns(self) -> dict[str, str]:
        """Return a description of each column of the first two tables that holds a value."""
        episodes = {name: self._join(name) for name in ("episode", "long_episode")}
        return {
            name: _COLUMN_DESCRIPTIONS[name].format(**episodes)
            for table in self.tables()[:2]
            for name, *cells in zip(table.header, *table.rows)
            if name in _COLUMN_DESCRIPTIONS and set(cells) != {_NOT_MEASURED}
        }

    def _collect_notes(self) -> list[str]:
        """Return `notes`, after those on the counterfactuals and on the score's pendulum."""
        accuracies: dict[str, list[str]] = {}
        for name, team in self.teams.items():
            if team.benefits and (accuracy := team.benefits.discriminator_accuracy) is not None:
                accuracies.setdefault(team.benefits.method, []).append(f"{accuracy:.0%} for {name}")
        notes = [
            f"Counterfactuals: {method}. A discriminator tells them from real observations with an "
            f"accuracy of {', '.join(cells)}; 50% is chance."
            for method, cells in accuracies.items()
        ]
        notes += [
            f"{name} has no score: {t.unscored}." for name, t in self.teams.items() if t.unscored
        ]
        for name, team in self.teams.items():
            if reaches := " or ".join(f"1/{1 / r:.0f}" for r in sorted({*team.pendulum_reaches})):
                notes.append(
                    f"The score of {name} is from a pendulum around each viewer, at {reaches} of "
                    "the arena's size."
                )
        return [*notes, *self.notes]

    def figure(self) -> Figure:
        """Plot the benefit (or else the return) against the score (or else the strength)."""
        return figures.plot_verdicts(self.teams)

    def __repr__(self) -> str:
        legend = [f"{name}: {text}" for name, text in self._describe_columns().items()]
        # The verdicts already include the footnotes.
        tables = [str(table._replace(footnotes=())) for table in self.tables()]
        verdicts, *footer = (
            "\n".join(map(sanitize_text, lines))
            for lines in (self.verdicts(), legend, self._collect_notes())
        )
        return "\n\n".join(filter(None, [verdicts, *tables, *footer]))

    def to_json(self) -> dict[str, Any]:
        """Return the content of `results.json`."""
        teams = {name: team.to_json() for name, team in self.teams.items()}
        for team in teams.values():
            del team["animation"]
        header = {"title": self.title, "teams": teams, "setup": self.setup}
        return header | {"failures": self.failures, "notes": list(self.notes)}

    def encode_files(self) -> dict[str, bytes]:
        """Return the content of each of `REPORT_FILES` by name, except for figures without data."""
        report_figures = figures.plot_report_figures(self.teams)
        images = {name: plots.encode_figure(figure) for name, figure in report_figures.items()}
        report = render_template(
            "report.html",
            results=self,
            notes=self._collect_notes(),
            tables=self.tables(),
            columns=self._describe_columns(),
            episode=self._join("episode"),
            long_episode=self._join("long_episode"),
            response=figures.select_response_metric(self.teams),
            images={name: base64.b64encode(image).decode() for name, image in images.items()},
        )
        texts = [report, RESULTS.serialize(self.to_json(), indent=1) + "\n", self.to_latex()]
        files = {name: text.encode(errors="replace") for name, text in zip(REPORT_FILES, texts)}
        for file_name in _FIGURE_FILES:
            name, suffix = file_name.split(".")
            if figure := report_figures.get(name):
                is_png = suffix == "png"
                files[file_name] = images[name] if is_png else plots.encode_figure(figure, suffix)
        return files

    def write(self, out: PathLike, overwrite: bool = False) -> list[Path]:
        """Write `report.html`, `results.json`, `table.tex` and the figures, and return their paths.

        Args:
            out: The output directory.
            overwrite: Whether to replace files in `out` that another run wrote.
        """
        directory = OutputDirectory(Path(out), overwrite)
        directory.reserve(REPORT_FILES, self.to_json())
        return directory.write(self.encode_files())


def _forward_property[T](getter: Callable[[Measurement], T], doc: str) -> T:
    """Return a property of `Evaluation` that reads its measurement, typed as the value."""
    return cast(T, property(lambda evaluation: getter(evaluation.measurement), doc=doc))


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Results):
    """The result of `evaluate`. `teams` holds the evaluated team, under `name`, and the baselines.

    A metric that `evaluate(metrics=...)` omitted is None. In a third-party environment, short and
    long episodes are the same, and without positions there is no score.
    """

    name: str

    @property
    def measurement(self) -> Measurement:
        """All values of the evaluated team, such as each agent's `influence` and `benefits`."""
        return self.teams[self.name]

    verdict = _forward_property(
        lambda team: team.verdict,
        "Independent, inconclusive, responsive, collaborative, counterproductive or not measured.",
    )
    reason = _forward_property(lambda team: team.reason, "The verdict's evidence and limits.")
    short_reward = _forward_property(
        lambda team: team.short_reward, "An agent's return per 25-step episode: the one to publish."
    )
    reward = _forward_property(
        lambda team: team.reward, "An agent's return per long episode. It is heavy-tailed."
    )
    score = _forward_property(
        lambda team: team.score, "The CCM score in long episodes. Report it with `reward`."
    )
    short_score = _forward_property(
        lambda team: team.short_score, "The score in pooled 25-step episodes, for `short_reward`."
    )
    p_value = _forward_property(lambda team: team.p_value, "The combined p-value of `score`.")
    strength = _forward_property(
        lambda team: team.strength, "How much an action changes when a teammate is replaced."
    )
    benefit = _forward_property(
        lambda team: team.benefit,
        "The `short_reward` that is lost with counterfactual teammates. It has its own `p_value`.",
    )
    channel_benefits = _forward_property(
        lambda team: team.channel_benefits, "The benefit of each channel, with the others real."
    )
    channel_strengths = _forward_property(
        lambda team: team.channel_strengths, "The strength of each channel, by name."
    )
    prey = _forward_property(lambda team: team.prey, "The name of every team's prey.")


def _flatten_channels(team: Measurement) -> Row:
    """Return how the counterfactuals were made and, in a third-party environment, each channel."""
    benefits = team.benefits
    estimates = {f"channel_benefit_{name}": e for name, e in team.channel_benefits.items()}
    estimates |= {f"channel_strength_{name}": e for name, e in team.channel_strengths.items()}
    return flatten_estimates(estimates if team.third_party else {}) | {
        "counterfactuals": benefits.method if benefits else None,
        "discriminator_accuracy": benefits.discriminator_accuracy if benefits else None,
    }


def _format_score_cells(summary: Summary | None) -> list[str]:
    return [str(summary.score), format_p_value(summary.p_value)] if summary else [_NOT_MEASURED] * 2


def choose_decimals(team: Measurement) -> int:
    """Return the decimals of a return. A third-party one has any scale, so it gets three digits."""
    scale = abs(team.short_reward.mean) + (team.short_reward.ci95 or 0)
    return max(1, 2 - int(np.log10(scale) // 1)) if team.third_party and scale else 1


def _format_channel_cells(team: Measurement, channel: str) -> list[str]:
    benefit, strength = team.channel_benefits.get(channel), team.channel_strengths.get(channel)
    cells = [_NOT_MEASURED] * 2
    if benefit:
        cells = [f"{benefit:.{choose_decimals(team)}f}", format_p_value(benefit.p_value)]
    return [*cells, f"{strength.mean:z.2f}" if strength else _NOT_MEASURED]


def _format_main_cells(team: Measurement, has_cross_play: bool) -> list[str]:
    decimals = choose_decimals(team)
    benefit = ["no evidence" if team.benefits else _NOT_MEASURED, _NOT_MEASURED]
    if team.benefits and team.benefits.earned:
        benefit = [f"{team.benefits.team:.{decimals}f}", format_p_value(team.benefits.team.p_value)]
    return [
        format_verdict(team),
        f"{team.short_reward:.{decimals}f}",
        *benefit,
        *_format_score_cells(team.short_scores),
        f"{team.strength.mean:z.2f}" if team.strength else _NOT_MEASURED,
        *[f"{team.cross_play:.1f}" if team.cross_play else _NOT_MEASURED] * has_cross_play,
    ]


def _format_study_cells(team: Measurement) -> list[str]:
    cells = [f"{team.short_reward:.1f}", f"{np.median(team.rewards):,.0f}"]
    for summary in (team.scores, team.study_protocol):
        cells += [str(summary.score), f"{summary.detected:.0%}"] if summary else [_NOT_MEASURED] * 2
    return cells

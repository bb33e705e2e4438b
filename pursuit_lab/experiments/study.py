"""A study file: teams × team sizes × settings × seeds, fully validated before any job starts."""

import hashlib
import itertools
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from _pursuit.checks import check_choice, check_integer, format_unknown_name
from _pursuit.output.manifest import STAGING_DIRECTORY, RunManifest
from _pursuit.storage import PathLike
from pursuit_env.policies.resolver import get_plugins
from pursuit_lab import zoo
from pursuit_lab.evaluation.pipeline import TEST_EPISODES, MeasurementConfig
from pursuit_lab.experiments.training import get_test_config, group_setting_names, make_run

STUDY_FILE = "study.json"
MAX_JOBS = 10_000
_START = "start_from"
_SELECTORS = ("teams", "seeds")  # In a table of settings, they select the jobs that it applies to.


@dataclass(frozen=True, kw_only=True)
class Job:
    """One training and its measurement, as JSON-serializable values for a worker process."""

    condition: str  # the row of the table; jobs that differ by seed alone share it
    team: str
    prey: str | None
    settings: dict[str, Any]
    episodes: int
    test_episodes: int
    seed: int
    animate: bool
    staged: bool = False  # whether it runs in the staging directory, to replace a different run

    @property
    def name(self) -> str:
        """The job's directory, relative to the study's."""
        slug = re.sub(r"[^\w.=-]+", "_", self.condition, flags=re.ASCII).strip("_.")
        if len(slug) > 120 or not re.fullmatch(r"[\w.=, -]+", self.condition, flags=re.ASCII):
            slug = f"{slug[:100]}_{hashlib.sha256(self.condition.encode()).hexdigest()[:8]}"
        return f"{slug}_seed{self.seed}" + f"/{STAGING_DIRECTORY}" * self.staged

    @property
    def task(self) -> str:
        """The task whose defaults `settings` overrides."""
        return self.settings.get("task", "tag")

    def make_run(self) -> zoo.Run:
        """Return the training's configuration, with `{seed}` in `start_from` expanded."""
        settings = dict(self.settings)
        start = settings.pop(_START, None)
        start = start and str(start).replace("{seed}", str(self.seed))
        return make_run(
            self.team, settings, self.prey, episodes=self.episodes, seed=self.seed, start_from=start
        )


@dataclass(frozen=True, kw_only=True)
class Study:
    """The keys of a study file; `docs/studies.md` explains them."""

    teams: list[str]
    team_sizes: list[int] = field(default_factory=lambda: [3])
    seeds: list[int] = field(default_factory=lambda: [0])
    settings: dict[str, Any] | list[dict[str, Any]] = field(default_factory=dict)
    prey: str | None = None
    episodes: int = zoo.DEFAULT_EPISODE_COUNT
    test_episodes: int = TEST_EPISODES
    title: str = "Study"

    @classmethod
    def load(cls, path: PathLike) -> Study:
        """Read the TOML file at `path`. Raise `ValueError` if any of its jobs is invalid."""
        try:
            table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            entries = {key.lower(): value for key, value in table.items()}
            names = [field.name for field in fields(cls)]
            for key in entries.keys() - set(names):
                raise ValueError(format_unknown_name("key", key, names))
            if len(entries) < len(table):
                raise ValueError("Two keys differ only in letter case.")
            if "teams" not in entries:
                raise ValueError('The key teams is missing, as in teams = ["chaser", "maddpg"].')
            for key in entries.keys() & {"teams", "team_sizes", "seeds"}:
                entries[key] = _as_list(key, entries[key])
            study = cls(**entries)
            study.build_jobs()
        except (ValueError, TypeError, FileNotFoundError) as error:
            raise ValueError(f"{path}: {error}") from None
        return study

    @property
    def manifest(self) -> RunManifest:
        """The configuration that identifies this study's directory. It excludes the title."""
        description, defaults = json.loads(json.dumps([asdict(self), asdict(Study(teams=[]))]))
        del description["title"]
        description["prey"] = self._describe_prey()

        def upgrade_description(stored: dict[str, Any]) -> dict[str, Any]:
            """Earlier releases stored the default prey as "maddpg", also for PPO teams."""
            if stored.get("prey") == zoo.DEFAULT_ALGORITHM and stored.get("teams") == self.teams:
                return stored | {"prey": replace(self, prey=None)._describe_prey()}
            return stored

        return RunManifest(
            zoo.RUN_FORMAT, [STUDY_FILE], description, defaults, upgrade=upgrade_description
        )

    def _describe_prey(self) -> str | dict[str, str]:
        """Return the name of the training prey, or one name per team if they differ."""
        names = {
            team: self.prey or zoo.ALGORITHMS[zoo.get_algorithm_name([team])].default_prey
            for team in self.teams
        }
        return names[self.teams[0]] if len(set(names.values())) == 1 else names

    def build_jobs(self) -> list[Job]:
        """Return one validated job per condition and seed."""
        for name in [*self.teams, self.prey or "", self.title]:
            if not isinstance(name, str):
                raise ValueError(f"teams, prey and title must be quoted strings, got {name!r}.")
        if self.prey is not None:  # A study file must not name a module to import.
            check_choice("prey", self.prey, get_plugins())
        check_integer("test_episodes", self.test_episodes, 1)
        jobs: list[Job] = []
        for condition, team, settings in self._iter_conditions():
            seeds, episodes = settings.pop("seeds", self.seeds), settings.pop("episodes", None)
            if len(jobs) + len(seeds) > MAX_JOBS:
                raise ValueError(f"The study has more than {MAX_JOBS:,} jobs, which is the limit.")
            jobs += [
                Job(
                    condition=condition,
                    team=team,
                    prey=self.prey,
                    settings=settings,
                    episodes=self.episodes if episodes is None else episodes,
                    test_episodes=self.test_episodes,
                    seed=seed,
                    animate=seed == seeds[0],
                )
                for seed in seeds
            ]
        if len({job.name for job in jobs}) < len(jobs):
            raise ValueError("Two tables of settings give one team the same settings and seed.")
        for job in jobs:
            MeasurementConfig(job.test_episodes).validate(get_test_config(job.make_run()))
        return jobs

    def _iter_conditions(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Yield the label, team and settings of each condition. A team gets those it accepts."""
        grid, accepted = self._expand_grid(), {}
        for team in self.teams:
            groups = group_setting_names(team, self.prey).values()
            accepted[team] = [*itertools.chain(*groups), _START, "episodes", "seeds"]
        known = list(dict.fromkeys(itertools.chain(*accepted.values(), _SELECTORS)))
        for name in set().union(*grid):
            if name == "n_predators":
                raise ValueError("Set the number of predators with team_sizes, not in settings.")
            if name not in known:
                raise ValueError(format_unknown_name("setting", name, known))
        for point in grid:
            table_teams = point.get("teams", self.teams)
            for name in point.keys() - set(_SELECTORS).union(*(accepted[t] for t in table_teams)):
                raise ValueError(
                    f"The setting {name!r} is in a table with teams = {table_teams}, and none of "
                    "those teams accepts it."
                )
        for team, size in itertools.product(self.teams, self.team_sizes):
            points = [
                {name: value for name, value in point.items() if name in accepted[team]}
                for point in grid
                if team in point.get("teams", [team])
            ]
            if not points:
                raise ValueError(f"No table of settings applies to the team {team!r}.")
            prefix = [team, f"{size} predators"] if len(self.team_sizes) > 1 else [team]
            for point in {json.dumps(p, sort_keys=True, default=str): p for p in points}.values():
                label = ", ".join([*prefix, *_format_varying_settings(point, points)])
                yield label, team, point | {"n_predators": size}

    def _expand_grid(self) -> list[dict[str, Any]]:
        points: list[dict[str, Any]] = []
        for table in _as_list("settings", self.settings):
            if not isinstance(table, dict):
                raise ValueError(f"settings must be a table such as [settings], got {table!r}.")
            lists = {name: _as_list(name, value) for name, value in table.items()}
            for team in lists.get("teams", []):
                check_choice("team of this study", team, self.teams)
            axes = [[values] if name in _SELECTORS else values for name, values in lists.items()]
            for values in itertools.product(*axes):
                if len(points) == MAX_JOBS:
                    raise ValueError(f"settings exceeds the limit of {MAX_JOBS:,} combinations.")
                points.append(dict(zip(table, values)))
        return points


def _format_varying_settings(point: dict[str, Any], points: list[dict[str, Any]]) -> Iterator[str]:
    for name, value in point.items():
        if name != "seeds" and any(other.get(name) != value for other in points):
            is_only_start = name == _START and len({str(p[name]) for p in points if name in p}) == 1
            yield "fine-tuned" if is_only_start else f"{name}={value}"


def _as_list(name: str, value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not values or len(set(map(repr, values))) < len(values):
        raise ValueError(f"{name} must be non-empty and have no duplicates, got {value!r}.")
    return values

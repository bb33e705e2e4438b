"""The configuration that determines a training run's weights."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from _pursuit.checks import check_choice, check_integer
from _pursuit.output.manifest import RunManifest
from _pursuit.storage import FileFormat, PathLike, compute_digest
from pursuit_env.game.config import PLAIN_ID, Config
from pursuit_env.policies.fingerprint import compute_policy_fingerprint
from pursuit_env.policies.policy import Policy
from pursuit_env.policies.resolver import PolicySpec, as_policy, get_policy_name, is_weights_path

from .algorithms import (
    ALGORITHMS,
    DEFAULT_ALGORITHM,
    Algorithm,
    get_algorithm_name,
    is_algorithm_name,
)
from .checkpoint_policy import CheckpointPolicy
from .tensorboard_logger import EVENT_FILES
from .weights import ROLES, WEIGHTS_FILE, Weights, upgrade_header

RUN_FORMAT = FileFormat("run", 2, upgrade_header)
DEFAULT_EPISODE_COUNT = 100_000
RUN_FILE, CHECKPOINT_FILE = "run.json", "checkpoint.safetensors"
MEASUREMENT_FILE, CURVE_FILE = "measurement.json", "learning.png"  # The commands add these.
_FILES = (RUN_FILE, WEIGHTS_FILE, CHECKPOINT_FILE, MEASUREMENT_FILE, CURVE_FILE, EVENT_FILES)


def find_input_files(*specs: Any) -> list[Path]:
    """Return the weights files and modules that the policies in `specs` are loaded from."""
    paths: list[Path] = []
    for spec in specs:
        if isinstance(spec, list | tuple | Mapping):
            paths += find_input_files(*(spec.values() if isinstance(spec, Mapping) else spec))
        elif is_weights_path(spec):
            paths.append(Path(spec, WEIGHTS_FILE) if Path(spec).is_dir() else Path(spec))
        elif isinstance(spec, str) and ":" in spec:
            module_name = spec.partition(":")[0].removesuffix(".py")
            module_file = getattr(sys.modules.get(module_name), "__file__", None)
            paths.append(Path(module_file or f"{module_name}.py"))
        elif isinstance(spec, CheckpointPolicy):
            paths.append(spec.weights_path)
    return paths


@dataclass(frozen=True, kw_only=True)
class Run:
    """The configuration of one training run.

    Attributes:
        team: `"maddpg"`, `"ippo"` or `"mappo"` to train the predators, or a fixed policy in any
            form that `pursuit_env.as_policy` accepts.
        prey: The same for the prey. The default is `"evader"` with PPO, and otherwise `"maddpg"`.
        learners: Names of agents to train on a side that is otherwise fixed.
        episodes: The budget in full-length episodes, rounded up to whole rounds. If captures end
            episodes early, more of them run, for the same number of steps.
        seed: The seed of the initial weights and of every round.
        env: Options for `pursuit-v0`.
        team_options: Options for the plugin named by `team`.
        settings: The algorithm's `Settings`, or None for its defaults.
        start_from: A weights file or run directory to fine-tune.
    """

    team: PolicySpec = DEFAULT_ALGORITHM
    prey: Any = None
    learners: tuple[str, ...] = ()
    episodes: int = DEFAULT_EPISODE_COUNT
    seed: int = 0
    env: Mapping[str, Any] = field(default_factory=dict)
    team_options: Mapping[str, Any] = field(default_factory=dict)
    settings: Any = None
    start_from: PathLike | None = None

    def __post_init__(self) -> None:
        check_integer("episodes", self.episodes, 1)
        check_integer("seed", self.seed, 0)
        if self.prey is None:
            algorithm = ALGORITHMS[get_algorithm_name([self.team])]
            object.__setattr__(self, "prey", algorithm.default_prey)
        if ALGORITHMS[self.method("prey")] is not self.algorithm:
            raise ValueError(
                f"team={self.team!r} and prey={self.prey!r} cannot be trained in one run. "
                "Use MADDPG for both or PPO for both, or keep one side fixed."
            )
        if self.settings is None:
            object.__setattr__(self, "settings", self.algorithm.settings_class())
        if not isinstance(self.settings, self.algorithm.settings_class):
            raise TypeError(f"settings are not those of {self.method()}, got {self.settings}.")
        for name in self.learners:
            check_choice("learner", name, self.config.agents)
            role = "team" if name in self.config.predators else "prey"
            if is_algorithm_name(spec := getattr(self, role)):
                raise ValueError(
                    f"learners names {name}, but with {role}={spec!r} every agent of that side "
                    f"learns. Remove learners, or set {role} to a fixed agent such as "
                    f"{'chaser' if role == 'team' else 'evader'!r}."
                )
        if not self.learning:
            raise ValueError(
                "No agent is trained. Set learners, or set team or prey to an algorithm."
            )
        self.settings.validate(self.config, self.episodes)
        if is_algorithm_name(self.team) and self.team_options:
            raise ValueError(f"team_options={dict(self.team_options)} requires a fixed team.")
        if self.team_options and not isinstance(self.team, str | os.PathLike | type):
            raise ValueError(
                f"team_options={dict(self.team_options)} cannot be applied to the policy object "
                f"{get_policy_name(self.team)}. Pass them when you construct it."
            )
        world_count = min(self.settings.n_envs, self.episodes)
        if self.settings.probed_share and not round(self.settings.probed_share * world_count):
            raise ValueError(
                f"probed_share={self.settings.probed_share} of {world_count} worlds rounds to 0. "
                "Increase probed_share, n_envs or episodes."
            )
        if self.start:
            self._check_start_weights(self.start)
        if self.method() != DEFAULT_ALGORITHM:
            self._check_ppo_noise()
        self.make_fixed_policies()

    def _check_start_weights(self, start: Weights) -> None:
        start.check_rules(self.config, any_rules=True)
        if ALGORITHMS[name := get_algorithm_name(start.policy_names)] is not self.algorithm:
            raise ValueError(f"{self.method()} cannot start from {start.path}, trained by {name}.")
        if not set(self.learning) & set(start.header["learners"]):
            raise ValueError(
                f"start_from={start.path} holds weights for "
                f"{', '.join(start.header['learners'])}, and none of them learns here."
            )

    def _check_ppo_noise(self) -> None:
        """PPO's `noise` only initializes a learned standard deviation."""
        if (noise := self.settings.noise) == self.algorithm.settings_class().noise:
            return
        if not self.config.continuous_actions:
            raise ValueError(f"noise={noise} has no effect on PPO with continuous_actions=False.")
        if not self.start or noise == self.start.header["settings"]["noise"]:
            return
        if set(self.learning) <= set(self.start.header["learners"]):
            raise ValueError(
                f"noise={noise} has no effect with start_from: PPO continues from the standard "
                f"deviation in {self.start.path}."
            )

    def method(self, side: str = "predator") -> str:
        """Return the name of the algorithm that trains the learners of `side`."""
        return get_algorithm_name([self.team, self.prey][:: 1 if side == "predator" else -1])

    @property
    def algorithm(self) -> Algorithm:
        """The algorithm that trains the learners."""
        return ALGORITHMS[self.method()]

    @cached_property
    def config(self) -> Config:
        """The configuration of the training environment."""
        return Config.of(PLAIN_ID, **self.env)

    @cached_property
    def start(self) -> Weights | None:
        """The weights loaded from `start_from`, or None."""
        return Weights.load(self.start_from) if self.start_from else None

    @property
    def learning(self) -> list[str]:
        """The names of all agents that are trained."""
        specs = [self.team] * self.config.n_predators + [self.prey] * self.config.n_prey
        is_trained = dict(zip(self.config.agents, map(is_algorithm_name, specs)))
        return [name for name in self.config.agents if is_trained[name] or name in self.learners]

    @property
    def learning_sides(self) -> list[str]:
        """The sides with at least one agent that is trained."""
        agents, learning = self.config.agents, set(self.learning)
        return [side for side in ROLES if learning & set(agents[self.config.side(side)])]

    def make_fixed_policies(self) -> dict[str, Policy]:
        """Return the fixed policy of each side that names no algorithm, keyed by side."""
        sides = {"predator": (self.team, self.team_options), "prey": (self.prey, {})}
        return {
            side: as_policy(policy, self.config, side, self.seed, **options)
            for side, (policy, options) in sides.items()
            if not is_algorithm_name(policy)
        }

    def describe(self) -> dict[str, Any]:
        """Return the run as JSON values. A fixed policy is identified by its name and fingerprint."""
        description: dict[str, Any] = {
            "team": {"name": get_policy_name(self.team), "options": dict(self.team_options)},
            "prey": {"name": get_policy_name(self.prey), "options": {}},
            "learners": self.learning,
            "episodes": self.episodes,
            "seed": self.seed,
            "env": asdict(self.config),
            "settings": asdict(self.settings),
            "start_from": self.start and compute_digest(self.start.path.read_bytes()),
        }
        for side, policy in self.make_fixed_policies().items():
            description[ROLES[side]]["conduct"] = compute_policy_fingerprint(policy)
        return json.loads(json.dumps(description, default=str))

    @cached_property
    def manifest(self) -> RunManifest:
        """The description and file names that identify this run's directory."""
        settings = self.algorithm.settings_class()
        defaults = {"env": asdict(Config.of(PLAIN_ID)), "settings": asdict(settings)}
        input_files = find_input_files(self.team, self.prey, self.team_options.get("weights"))
        return RunManifest(RUN_FORMAT, _FILES, self.describe(), defaults, input_files)

    def players(self, weights: Weights) -> list[Policy]:
        """Return the team's and the prey's policy, with the trained agents taken from `weights`."""
        policies, policy_class = self.make_fixed_policies(), self.algorithm.policy_class
        for side in self.learning_sides:
            fixed = policies.get(side)
            policies[side] = policy_class(self.config, side, weights, self.seed, fixed_policy=fixed)
        return [policies[side] for side in ROLES]

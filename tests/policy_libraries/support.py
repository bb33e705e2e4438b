"""What the policy tests share. The scripts beside it run without pytest, in their libraries' venvs."""

import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import pursuit_lab
from pursuit_lab.evaluation.layout import AgentSpec, ObservationLayout
from pursuit_lab.evaluation.policies.protocol import replay_observations
from pursuit_lab.evaluation.policies.third_party import ThirdPartyPolicy

PAGE = Path(__file__).parents[2] / "docs" / "policies.md"
AGENTS = ["agent_0", "agent_1"]
OBSERVATIONS = np.random.default_rng(0).normal(size=(4, 6, 2, 4)).astype(np.float32)
MASKS = np.random.default_rng(1).permuted(np.tile([True, True, False], (4, 6, 2, 1)), axis=-1)


class MaskedEnv(ParallelEnv):
    """Each agent observes 4 numbers, of which the last is its teammate's previous action."""

    def __init__(self, config=None):
        self.metadata, self.possible_agents = {"name": "masked"}, AGENTS

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (4,))

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self._rng, self._time = list(AGENTS), np.random.default_rng(seed), 0
        return self._observe(dict.fromkeys(AGENTS, 0))

    def _observe(self, actions):
        values = self._rng.normal(size=(2, 4)).astype(np.float32)
        values[:, 3] = [actions[agent] for agent in AGENTS[::-1]]
        self._masks = {agent: np.arange(3) != self._rng.integers(3) for agent in AGENTS}
        return dict(zip(AGENTS, values)), {a: {"action_mask": m} for a, m in self._masks.items()}

    def step(self, actions):
        assert all(self._masks[agent][actions[agent]] for agent in AGENTS), "a masked action"
        self._time += 1
        self.agents = self.agents if self._time < 3 else []
        observations, infos = self._observe(actions)
        rewards = {agent: float(actions[agent]) for agent in AGENTS}
        truncations = dict.fromkeys(AGENTS, not self.agents)
        return observations, rewards, dict.fromkeys(AGENTS, False), truncations, infos


def evaluate(policy, **options):
    """Run the smallest evaluation that has a verdict."""
    if options.get("env") is MaskedEnv:
        options["channels"] = {"action": [3]}
    defaults = {"metrics": ["benefit"], "benefit_episodes": 20, "episodes": 1, "baselines": False}
    return pursuit_lab.evaluate(policy, **defaults | options)


def replay(player, space, observations=OBSERVATIONS, masks=None, agents=AGENTS):
    """Return the actions of `player` as `evaluate` adapts it, shape (steps, worlds, agents, ...)."""
    layout = ObservationLayout(observations[0, 0, 0])
    spec = AgentSpec(space, layout, 0 if masks is None else masks.shape[-1])
    rows = observations.reshape(*observations.shape[:3], -1)
    rows = rows if masks is None else np.concatenate([rows, masks], axis=-1)
    policy = ThirdPartyPolicy(player, dict.fromkeys(agents, spec), agents, rows.shape[1], True)
    return replay_observations(policy, rows, 0).reshape(*rows.shape[:3], *space.shape)


def read_snippet(heading):
    """Return the code under `heading` in the docs."""
    section = PAGE.read_text().split(f"### {heading}\n")[1]
    return re.search(r"```py\n(.*?)```", section, re.DOTALL)[1]


def run_advice(path, **namespace):
    """Run the line in the error for the checkpoint `path`, and return the policy that it loads."""
    messages = []
    for options in ({}, {"env": MaskedEnv}):
        with assert_raises(ValueError, "another library's checkpoint") as errors:
            evaluate(path, **options)
        messages.append(str(errors[0]))
    assert messages[0] == messages[1] and "\n" not in messages[0]
    exec(messages[0].rpartition(": ")[2], namespace)
    return namespace["policy"]


@contextmanager
def assert_raises(error_type, pattern):
    errors = []
    try:
        yield errors
    except error_type as error:
        if not re.search(pattern, str(error)):
            raise
        errors.append(error)
    assert errors, f"no {error_type.__name__} for {pattern!r}"


def run_checks(namespace):
    """Run the `check_*` functions that the command line names, or all."""
    for name in sys.argv[1:] or [name for name in namespace if name.startswith("check_")]:
        start = time.monotonic()
        namespace[name]()
        print(f"{name}: {time.monotonic() - start:.1f} s", flush=True)
    print("passed")

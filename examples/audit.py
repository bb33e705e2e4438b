"""In which scenarios of MPE2 and VMAS does a competent team collaborate?

Usage: python examples/audit.py [SCENARIO ...]   (pip install ".[train]" mpe2 vmas)

A team is VMAS's own heuristic where there is one that needs no solver, and is otherwise trained.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import vmas
from gymnasium.spaces import Box
from mpe2 import simple_spread_v4, simple_tag_v4
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import pursuit_env
import pursuit_lab
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.reporting.tables import Table

type EnvFactory = Callable[[], Any]
type Case = tuple[str, Any, dict[str, Any]]  # a description, a policy, and options for `evaluate`

HEADER = ["scenario", "team", "sees teammates", "verdict", "reward", "at random"]
HEADER += ["benefit", "score", "strength"]


def make_vmas_factory(name: str, max_steps: int, **options: Any) -> EnvFactory:
    return partial(vmas.make_env, name, 250, max_steps=max_steps, clamp_actions=True, **options)


def load_heuristic(name: str, **options: Any) -> Case:
    scenario = importlib.import_module(f"vmas.scenarios.{name}")
    heuristic = scenario.HeuristicPolicy(continuous_action=True)

    def compute_actions(observations: np.ndarray) -> torch.Tensor:
        actions = heuristic.compute_action(torch.tensor(observations).flatten(0, 1), u_range=1.0)
        return actions.reshape(*observations.shape[:2], -1)

    return "VMAS's heuristic", compute_actions, {"env": make_vmas_factory(name, 200, **options)}


def convert_to_mpe_actions(forces: np.ndarray) -> np.ndarray:
    """Convert forces (..., 2) to MPE2's continuous actions (..., 5)."""
    x, y = np.moveaxis(forces, -1, 0)
    return np.stack([0 * x, -x, x, -y, y], axis=-1).clip(0, 1).astype(np.float32)


class SharedPolicyVecEnv(VecEnv):
    """One Stable-Baselines3 environment per agent and world, with episodes of `episode_steps`."""

    def __init__(self, make_env: EnvFactory, episode_steps: int) -> None:
        self.backend = create_backend(make_env)
        self.agents = self.backend.agents
        self.episode_steps, self.step_count = episode_steps, 0
        count, size = self.reset().shape
        super().__init__(count, Box(-np.inf, np.inf, (size,)), Box(-1, 1, (2,)))

    def convert_actions(self, forces: np.ndarray) -> np.ndarray:
        takes_forces = self.backend.agent_specs[self.agents[0]].action_space.shape == (2,)
        return forces if takes_forces else convert_to_mpe_actions(forces)

    def get_observations(self) -> np.ndarray:
        return np.concatenate([self.backend.observations[agent] for agent in self.agents])

    def reset(self) -> np.ndarray:
        self.backend.reset_worlds(10**6 + self.step_count)  # `evaluate` uses other seeds.
        return self.get_observations()

    def step_async(self, actions: np.ndarray) -> None:
        by_agent = np.split(self.convert_actions(actions), len(self.agents))
        self.actions = dict(zip(self.agents, by_agent))

    def step_wait(self) -> Any:
        rewards = np.concatenate(list(self.backend.step_worlds(self.actions).values()))
        self.step_count += 1
        done = self.step_count % self.episode_steps == 0
        observations = self.reset() if done else self.get_observations()
        return observations, rewards, np.full(self.num_envs, done), [{}] * self.num_envs

    def get_attr(self, *_: Any, **__: Any) -> Any:
        return [None]

    close = set_attr = env_method = env_is_wrapped = get_attr


def train_ppo(make_env: EnvFactory, episode_steps: int, total_timesteps: int) -> Case:
    env = SharedPolicyVecEnv(make_env, episode_steps)
    model = PPO(
        "MlpPolicy",
        VecNormalize(env, norm_obs=False, gamma=0.95),
        n_steps=max(25, 6_000 // env.num_envs),
        batch_size=1_500,
        n_epochs=6,
        learning_rate=2e-3,
        gamma=0.95,
        seed=0,
        device="cpu",
    ).learn(total_timesteps)

    def compute_actions(observations: np.ndarray) -> np.ndarray:
        forces, _ = model.predict(np.concatenate(observations), deterministic=True)
        return env.convert_actions(forces.reshape(*observations.shape[:2], 2))

    return f"PPO, {total_timesteps / 1e6:g} million agent steps", compute_actions, {"env": make_env}


def transfer_to_mpe_tag(name: str) -> Case:
    """Without obstacles, a predator's observation in `simple_tag` is the same as in our game."""
    team = pursuit_env.make_agent(name, pursuit_env.parallel_env())
    evader = pursuit_env.make_agent("evader", pursuit_env.parallel_env())

    def compute_actions(observations: np.ndarray) -> np.ndarray:
        return convert_to_mpe_actions(team(observations))

    def compute_prey_actions(observations: np.ndarray) -> np.ndarray:
        return convert_to_mpe_actions(evader(np.pad(observations, [(0, 0), (0, 0), (0, 2)])))

    compute_actions.seed = team.seed  # type: ignore[attr-defined]
    options = {
        "env": partial(simple_tag_v4.parallel_env, num_obstacles=0, continuous_actions=True),
        "team_agents": ["adversary_0", "adversary_1", "adversary_2"],
        "prey": compute_prey_actions,
    }
    return f"our `{name}`, against our evader", compute_actions, options


SCENARIOS: dict[str, Callable[[], Case]] = {
    "VMAS flocking": lambda: load_heuristic("flocking"),
    "VMAS transport": lambda: load_heuristic("transport"),
    "VMAS balance": lambda: load_heuristic("balance"),
    "VMAS discovery": lambda: load_heuristic("discovery"),
    "VMAS discovery, agent lidar": lambda: load_heuristic("discovery", use_agent_lidar=True),
    "VMAS navigation": lambda: train_ppo(make_vmas_factory("navigation", 100), 100, 2_000_000),
    "MPE2 simple_spread": lambda: train_ppo(
        partial(simple_spread_v4.parallel_env, continuous_actions=True), 25, 1_500_000
    ),
    "MPE2 simple_tag": lambda: transfer_to_mpe_tag("maddpg"),
}


def evaluate_scenario(name: str) -> list[str]:
    """Return the scenario's table row, and log it to stderr."""
    description, policy, options = SCENARIOS[name]()
    result = pursuit_lab.evaluate(policy, name=name, **options)
    _, verdict, team_return, benefit, _, score, _, strength = result.tables()[0].rows[0]
    perceives_teammates = "no" if "cannot perceive" in result.reason else "yes"
    row = [name, description, perceives_teammates, f"**{verdict}**", team_return]
    row += [f"{result.setup['random_reward']:z.2f}", benefit, score, strength]
    print(*row, sep=" | ", file=sys.stderr)
    return row


if __name__ == "__main__":
    rows = [evaluate_scenario(name) for name in sys.argv[1:] or SCENARIOS]
    print(Table("± is the 95% interval over episodes", HEADER, rows))

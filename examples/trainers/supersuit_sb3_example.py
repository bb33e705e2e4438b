"""Stable-Baselines3's PPO through SuperSuit. The score arrives in a callback's infos.

Install, in a clone: pip install ".[train]" supersuit
"""

from typing import Any

import numpy as np
import supersuit
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed

import pursuit_env

PENDULUM, LEARNERS = "predator_0", ["predator_1", "predator_2"]


class LearnerFilter(BaseParallelWrapper):
    """SuperSuit gives all agents one policy, so hide the prey and the pendulum's slot from it."""

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self.possible_agents = self.agents = LEARNERS
        self.prey = pursuit_env.make_agent("evader", env)

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, ...]:
        return self.filter_agents(self.env.reset(seed=seed, options=options))

    def step(self, actions: dict[str, np.ndarray]) -> tuple[dict, ...]:
        fixed_actions = self.prey.act(self.observations) | {PENDULUM: np.zeros(2)}
        return self.filter_agents(self.env.step(actions | fixed_actions))

    def filter_agents(self, results: tuple[dict[str, Any], ...]) -> tuple[dict, ...]:
        self.observations = results[0]
        return tuple({agent: result[agent] for agent in LEARNERS} for result in results)


class ScoreCallback(BaseCallback):
    def _on_step(self) -> bool:
        for info in self.locals["infos"][:: len(LEARNERS)]:  # a world's agents share one result
            if (result := info.get("collaboration")) and result["valid"]:
                print(f"collaboration score {result['score']:.6f}, p = {result['p_value']:.3f}")
        return True


def main() -> None:
    env = LearnerFilter(pursuit_env.parallel_env(pendulum=PENDULUM, max_cycles=500))
    env = supersuit.pettingzoo_env_to_vec_env_v1(env)
    env = supersuit.concat_vec_envs_v1(env, 2, base_class="stable_baselines3")
    set_random_seed(0)  # PPO(seed=0) crashes on SuperSuit's wrapper
    env.venv.reset(seed=0)  # later, unseeded resets continue this random stream
    model = PPO("MlpPolicy", env, n_steps=500, batch_size=500, n_epochs=4, device="cpu")
    model.learn(4_000, callback=ScoreCallback())


if __name__ == "__main__":
    main()

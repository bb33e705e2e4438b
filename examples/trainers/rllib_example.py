"""RLlib's PPO. A callback logs the score, and it arrives in the result of `train()`.

Install, in a clone: pip install . "ray[rllib]" torch
"""

import os
from typing import Any

import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune import register_env

import pursuit_env

PENDULUM, EPISODE_STEPS = "predator_0", 500


def get_policy_id(agent: str, *_: Any, **__: Any) -> str:
    """One policy per side, and one that is never trained for the pendulum's slot."""
    return "pendulum" if agent == PENDULUM else agent.rsplit("_", 1)[0]


def log_score(*, episode: MultiAgentEpisode, metrics_logger: MetricsLogger, **_: Any) -> None:
    """Log a finished episode's result. Every agent has the same one."""
    result = episode.get_infos(-1)["predator_1"]["collaboration"]
    if result["valid"]:
        for key in ("score", "p_value"):
            metrics_logger.log_value(("collaboration", key), result[key], reduce="item")


def main() -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(address="local", num_cpus=1, include_dashboard=False)
    register_env(
        "pursuit", lambda config: ParallelPettingZooEnv(pursuit_env.parallel_env(**config))
    )
    algorithm = (
        PPOConfig()
        .environment("pursuit", env_config={"pendulum": PENDULUM, "max_cycles": EPISODE_STEPS})
        .env_runners(num_env_runners=0)
        .multi_agent(
            policies={"predator", "prey", "pendulum"},
            policy_mapping_fn=get_policy_id,
            policies_to_train=["predator", "prey"],
        )
        .training(train_batch_size_per_learner=EPISODE_STEPS, minibatch_size=250, num_epochs=2)
        .callbacks(on_episode_end=log_score)
        .debugging(seed=0)
        .build_algo()
    )
    for _ in range(2):  # one episode each; an "item" holds the latest value
        metrics = algorithm.train()["env_runners"]["collaboration"]
        print(f"collaboration score {metrics['score']:.6f}, p = {metrics['p_value']:.3f}")
    algorithm.stop()
    ray.shutdown()


if __name__ == "__main__":
    main()

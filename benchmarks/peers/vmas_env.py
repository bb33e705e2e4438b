"""VMAS's simple_tag with no landmarks."""

import torch
import vmas

import workloads as w


def make_vector_workload(n_worlds: int) -> w.Workload:
    env = vmas.make_env(
        "simple_tag", n_worlds, num_good_agents=1, num_adversaries=3, num_landmarks=0
    )
    actions = [
        [env.get_random_action(agent) for agent in env.agents] for _ in range(w.EPISODE_STEPS)
    ]

    @torch.inference_mode()
    def run_episode() -> None:
        env.reset()
        for action in actions:
            env.step(action)

    return run_episode, w.EPISODE_STEPS * n_worlds


w.run_benchmark(vector=make_vector_workload)

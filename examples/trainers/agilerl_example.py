"""AgileRL's MADDPG. The score arrives in the infos of its asynchronous vector environment.

Install, in a clone: pip install --ignore-requires-python . agilerl peft
"""

import numpy as np
import torch
from agilerl.algorithms import MADDPG
from agilerl.components.data import MultiAgentTransition, transition_to_tensordict
from agilerl.components.replay_buffer import ReplayBuffer
from agilerl.utils.utils import make_multi_agent_vect_envs

import pursuit_env

N_ENVS, EPISODE_STEPS, BATCH_SIZE = 2, 500, 128


def main() -> None:
    torch.manual_seed(0)
    # Flat, because the workers replace a last step's infos with those of the next reset.
    env = make_multi_agent_vect_envs(
        pursuit_env.parallel_env, N_ENVS, max_cycles=EPISODE_STEPS, info_layout="flat"
    )
    learner = MADDPG(  # the predators share weights, since their names share a prefix
        [env.single_observation_space(agent) for agent in env.agents],
        [env.single_action_space(agent) for agent in env.agents],
        agent_ids=env.agents,
        vect_noise_dim=N_ENVS,
    )
    buffer = ReplayBuffer(10_000)
    observations, infos = env.reset(seed=0)
    for step in range(2 * EPISODE_STEPS):
        actions, raw_actions = learner.get_action(observations, infos)
        next_observations, rewards, terminations, truncations, infos = env.step(actions)
        transition = MultiAgentTransition(
            obs=observations,
            action=raw_actions,
            reward=rewards,
            next_obs=next_observations,
            done=terminations,
        )
        transition = transition_to_tensordict(transition)
        transition.batch_size = [N_ENVS]
        buffer.add(transition)
        observations = next_observations
        if step % 50 == 0 and len(buffer) >= BATCH_SIZE:
            learner.learn(buffer.sample(BATCH_SIZE))
        info = infos["predator_1"]  # any agent: they share one result
        for world in np.flatnonzero(truncations["predator_1"] * info["collaboration_valid"]):
            score, p_value = info["collaboration_score"], info["collaboration_p_value"]
            print(f"collaboration score {score[world]:.6f}, p = {p_value[world]:.3f}")
    env.close()


if __name__ == "__main__":
    main()

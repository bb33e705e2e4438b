"""Time AgileRL's MADDPG on MPE2 `simple_tag`: collection plus updates, after a warm-up.

    environments/create.sh agilerl
    .venvs/agilerl/bin/python benchmarks/peers/agilerl_maddpg.py

The last line is JSON: the seconds per world step of each timed interval.

As in `ours.py`: 3 predators, 1 prey, 25-step episodes, a 64 × 64 ReLU actor and critic per agent,
and one update of every agent, on 1,024 transitions, per 100 world steps. The loop is written out
because AgileRL's own trainer always evaluates.
"""

import json
import time
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import torch
from agilerl.algorithms import MADDPG
from agilerl.components.data import MultiAgentTransition, transition_to_tensordict
from agilerl.components.replay_buffer import ReplayBuffer
from agilerl.modules import EvolvableMLP
from agilerl.utils.utils import make_multi_agent_vect_envs
from agilerl.vector.pz_async_vec_env import AsyncPettingZooVecEnv
from mpe2 import simple_tag_v4

N_WORLDS = 50  # one process each; it has to divide STEPS_PER_UPDATE
EPISODE_STEPS, BATCH_SIZE, STEPS_PER_UPDATE = 25, 1_024, 100
WARM_UP_UPDATES, INTERVAL_UPDATES, N_INTERVALS = 5, 40, 3
LAYERS = {"hidden_size": [64, 64], "activation": "ReLU", "layer_norm": False}


class UnsharedMADDPG(MADDPG):
    """AgileRL shares weights between agents whose names share a prefix; this stops it."""

    def get_group_id(self, agent_id: str) -> str:
        return agent_id


class Actor(EvolvableMLP):
    """An MLP. AgileRL's stock actor and critic have at least three hidden layers."""

    def rescale_output_action(self, action: torch.Tensor) -> torch.Tensor:
        return (action + 1) / 2  # MPE2's actions lie in [0, 1]


class Critic(EvolvableMLP):
    """An MLP on all agents' observations and actions."""

    def forward(self, observations: dict[str, torch.Tensor], actions: Any) -> torch.Tensor:
        return super().forward(torch.cat([*observations.values(), actions], dim=1))


def make_learner(env: AsyncPettingZooVecEnv) -> MADDPG:
    """MADDPG at our settings."""
    observation_spaces = [env.single_observation_space(agent) for agent in env.agents]
    action_spaces = [env.single_action_space(agent) for agent in env.agents]
    joint_size = sum(space.shape[0] for space in observation_spaces + action_spaces)
    learner = UnsharedMADDPG(
        observation_spaces,
        action_spaces,
        agent_ids=env.agents,
        actor_networks=[
            Actor(inputs.shape[0], outputs.shape[0], output_activation="Tanh", **LAYERS)
            for inputs, outputs in zip(observation_spaces, action_spaces)
        ],
        critic_networks=[Critic(joint_size, 1, **LAYERS) for _ in env.agents],
        O_U_noise=False,
        vect_noise_dim=N_WORLDS,
        lr_actor=0.003,
        lr_critic=0.003,
    )
    assert len(learner.actors) == len(learner.critics) == 4
    return learner


def iterate_updates(env: AsyncPettingZooVecEnv, learner: MADDPG) -> Iterator[int]:
    """Train without end, and yield the count of world steps after each update of all agents."""
    buffer = ReplayBuffer(1_000_000)
    observations, _ = env.reset(seed=0)
    for step_count in count(N_WORLDS, N_WORLDS):
        actions, raw_actions = learner.get_action(observations)
        next_observations, rewards, terminations, _, _ = env.step(actions)
        transition = MultiAgentTransition(
            obs=observations,
            action=raw_actions,
            reward=rewards,
            next_obs=next_observations,
            done=terminations,
        )
        transition = transition_to_tensordict(transition)
        transition.batch_size = [N_WORLDS]
        buffer.add(transition)
        observations = next_observations
        if step_count % STEPS_PER_UPDATE == 0 and step_count >= BATCH_SIZE:
            learner.learn(buffer.sample(BATCH_SIZE))
            yield step_count


def main() -> None:
    env = make_multi_agent_vect_envs(
        simple_tag_v4.parallel_env,
        N_WORLDS,
        num_adversaries=3,
        num_good=1,
        num_obstacles=0,
        max_cycles=EPISODE_STEPS,
        continuous_actions=True,
    )
    training = iterate_updates(env, make_learner(env))
    *_, step_count = islice(training, WARM_UP_UPDATES)
    seconds = []
    for _ in range(N_INTERVALS):
        start_steps, start = step_count, time.perf_counter()
        *_, step_count = islice(training, INTERVAL_UPDATES)
        seconds.append((time.perf_counter() - start) / (step_count - start_steps))
        assert step_count - start_steps == INTERVAL_UPDATES * STEPS_PER_UPDATE
    env.close()
    print(f"{step_count} world steps, {WARM_UP_UPDATES + N_INTERVALS * INTERVAL_UPDATES} updates")
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main()

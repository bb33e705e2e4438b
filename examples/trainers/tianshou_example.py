"""Independent DQN in Tianshou, on the AEC API. The score arrives in the replay buffer.

Install, in a clone: pip install . tianshou "pandas<3"
"""

import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.multiagent.marl import MultiAgentOffPolicyAlgorithm
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import pursuit_env

EPISODE_STEPS = 500


def make_dqn(env: PettingZooEnv) -> DQN:
    """Create one agent's learner."""
    model = Net(
        state_shape=env.observation_space.shape,
        action_shape=int(env.action_space.n),
        hidden_sizes=[64, 64],
    )
    return DQN(
        policy=DiscreteQLearningPolicy(
            model=model, action_space=env.action_space, eps_training=0.2
        ),
        optim=AdamOptimizerFactory(lr=1e-3),
        # Tianshou counts turns, and rewards come on a round's last turn: look one round ahead.
        n_step_return_horizon=len(env.agents),
        target_update_freq=20,
    )


def main() -> None:
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (Tianshou explores with the global generator)
    env = PettingZooEnv(
        pursuit_env.env(max_cycles=EPISODE_STEPS, continuous_actions=False, info_layout="flat")
    )
    env.reset(seed=0)  # later, unseeded resets continue this random stream
    learners = [make_dqn(env) for _ in env.agents]
    algorithm = MultiAgentOffPolicyAlgorithm(algorithms=learners, env=env)
    turn_count = 2 * EPISODE_STEPS * len(env.agents)
    buffer = VectorReplayBuffer(turn_count, 1)
    collector = Collector(algorithm, DummyVectorEnv([lambda: env]), buffer, exploration_noise=True)
    algorithm.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=turn_count,
            collection_step_num_env_steps=400,
            update_step_num_gradient_steps_per_sample=0.01,
            batch_size=256,
            show_progress=False,
        )
    )
    for info in buffer.info[buffer.done]:
        if info.collaboration_valid:
            score, p_value = info.collaboration_score, info.collaboration_p_value
            print(f"collaboration score {score:.6f}, p = {p_value:.3f}")


if __name__ == "__main__":
    main()

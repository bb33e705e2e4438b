"""Time BenchMARL's MADDPG on VMAS `simple_tag`: collection plus updates, after a warm-up.

    environments/create.sh benchmarl
    .venvs/benchmarl/bin/python benchmarks/peers/benchmarl_maddpg.py

The last line is JSON: the seconds per world step of each timed interval.

As in `ours.py`: 3 predators, 1 prey, 25-step episodes, a 64 × 64 ReLU actor and critic per agent,
and one update of every agent, on 1,024 transitions, per 100 world steps. One difference favours
BenchMARL: its critics see only their own side's observations and actions.
"""

import json
import tempfile
import time
from collections import Counter
from itertools import pairwise

import torch
from benchmarl.algorithms import MaddpgConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig
from tensordict import TensorDictBase

N_WORLDS, EPISODE_STEPS, BATCH_SIZE, STEPS_PER_UPDATE = 100, 25, 1_024, 100
ROUND_STEPS = N_WORLDS * EPISODE_STEPS  # collected at once, to amortize a round's overhead
WARM_UP_ROUNDS, INTERVAL_ROUNDS, N_INTERVALS = 2, 4, 3


class TimingCallback(Callback):
    """Records the end time of each round, and counts the updates of each group."""

    def __init__(self) -> None:
        super().__init__()
        self.round_ends: dict[int, float] = {}
        self.update_counts: Counter[str] = Counter()

    def on_train_step(self, batch: TensorDictBase, group: str) -> None:
        assert batch.numel() == BATCH_SIZE
        self.update_counts[group] += 1

    def on_train_end(self, training_td: TensorDictBase, group: str) -> None:
        self.round_ends[self.experiment.n_iters_performed] = time.perf_counter()


def make_experiment(timer: TimingCallback, directory: str) -> Experiment:
    """MADDPG at our settings, with evaluation and logging off."""
    task = VmasTask.SIMPLE_TAG.get_from_yaml()
    task.config.update(
        max_steps=EPISODE_STEPS, num_adversaries=3, num_good_agents=1, num_landmarks=0
    )
    algorithm = MaddpgConfig.get_from_yaml()
    algorithm.share_param_critic = False
    model = MlpConfig.get_from_yaml()
    model.num_cells, model.activation_class = [64, 64], torch.nn.ReLU
    config = ExperimentConfig.get_from_yaml()
    config.loggers, config.save_folder = [], directory
    config.evaluation = config.render = config.create_json = False
    config.share_policy_params = False
    config.gamma, config.lr, config.polyak_tau, config.clip_grad_val = 0.95, 0.003, 0.01, 0.5
    config.max_n_frames = (WARM_UP_ROUNDS + N_INTERVALS * INTERVAL_ROUNDS) * ROUND_STEPS
    config.off_policy_n_envs_per_worker = N_WORLDS
    config.off_policy_collected_frames_per_batch = ROUND_STEPS
    config.off_policy_n_optimizer_steps = ROUND_STEPS // STEPS_PER_UPDATE
    config.off_policy_train_batch_size = BATCH_SIZE
    return Experiment(task, algorithm, model, seed=0, config=config, callbacks=[timer])


def main() -> None:
    timer = TimingCallback()
    with tempfile.TemporaryDirectory() as directory:
        experiment = make_experiment(timer, directory)
        experiment.run()
    steps = experiment.total_frames
    assert list(timer.update_counts.values()) == [steps // STEPS_PER_UPDATE] * 2
    print(f"{steps} world steps, updates: {dict(timer.update_counts)}")
    timestamps = list(timer.round_ends.values())[WARM_UP_ROUNDS - 1 :: INTERVAL_ROUNDS]
    interval_steps = INTERVAL_ROUNDS * ROUND_STEPS
    seconds = [(end - start) / interval_steps for start, end in pairwise(timestamps)]
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main()

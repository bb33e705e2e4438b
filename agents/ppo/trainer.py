"""The PPO trainer, which collects a rollout in every world and then updates each trained side."""

import operator
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from _pursuit.streams import create_root_key, derive_seed, spawn_keys
from _pursuit.threads import map_parallel, serial_blas

from ..training.loop import Arrays, BaseTrainer, train
from ..training.run import Run
from .learner import Learner, Rollout
from .update import UpdateConfig, compute_advantages

__all__ = ["Run", "Trainer", "train"]


class Trainer(BaseTrainer):
    """Trains the learners of `run` with IPPO or MAPPO. `device` must be `"cpu"`."""

    def __init__(self, run: Run, device: str = "cpu") -> None:
        super().__init__(run)
        if device != "cpu":
            raise ValueError(f"PPO trains on the CPU only, got device={device!r}.")
        rng = np.random.default_rng(run.seed)
        self.learners = [Learner(run, side, rng) for side in run.learning_sides]
        self._state: Arrays = {}  # the learners' arrays, which updates modify in place
        for learner in self.learners:
            self._state[f"{learner.side}.returns"] = learner.return_moments
            for role, network in learner.networks.items():
                self._state[f"{learner.side}.{role}"] = network.state
        self._next_rollout: Rollout | None = None
        self._collector_state: Arrays = {}  # from before `_next_rollout` was collected

    def collect_and_update(self) -> float:
        """Update on this round's rollout, and collect the next one during the critics' updates."""
        settings = self.run.settings
        root_key = create_root_key(derive_seed(self.run.seed, self.round_count))
        keys = spawn_keys(root_key, 0, int(settings.epochs))
        config = UpdateConfig(
            int(settings.minibatches),
            self.round_count * int(settings.epochs * settings.minibatches),
            settings.learning_rate * (1 - self.round_count / self.n_rounds),
            *map(float, (settings.max_grad_norm, settings.clip, settings.entropy_weight)),
        )
        with serial_blas:
            rollout = self._next_rollout or self._collect_rollout(self.round_count)
            tasks = [learner.build_update_tasks(rollout, keys, config) for learner in self.learners]
            actor_tasks, critic_tasks = zip(*tasks)
            actors_updated = threading.Semaphore(0)

            def update_actor(task: Callable[[], None]) -> None:
                try:
                    task()
                finally:
                    actors_updated.release()

            def collect_next_rollout() -> None:
                for _ in actor_tasks:
                    actors_updated.acquire()
                self._collector_state = self._collector.state_dict()
                self._next_rollout = self._collect_rollout(self.round_count + 1)

            updates: list[Any] = [partial(update_actor, task) for task in actor_tasks]
            updates += [critic_tasks[0], collect_next_rollout, *critic_tasks[1:]]
            map_parallel(operator.call, updates)
        return rollout.mean_return

    def _collect_rollout(self, round_index: int) -> Rollout:
        collector, states, rewards, shares = self._collector, [], [], []
        rng = self._start_round(round_index)
        for learner in self.learners:
            learner.begin_rollout(self.n_steps, collector, rng)
        for step in range(self.n_steps + 1):
            states.append((collector.observations, collector.episode_steps, collector.active_mask))
            for learner in self.learners:
                learner.act(step, collector)
            if step < self.n_steps:
                rewards.append(collector.step(is_last_step=step == self.n_steps - 1))
                shares += [collector.bonus_wrapper.shares] if collector.bonus_wrapper else []
        observations, episode_steps, active_mask = map(np.array, zip(*states))
        shaped = collector.add_shaping(np.array(rewards), observations[:-1])
        rollout = Rollout(observations, episode_steps, active_mask, shaped, collector.mean_return)
        if shares and self.run.settings.collaboration_gate:
            self._apply_bonus_gate(rollout, np.array(shares))
        return rollout

    def _apply_bonus_gate(self, rollout: Rollout, shares: np.ndarray) -> None:
        """Remove the bonus where the discounted return is at most the mean of the probed worlds."""
        settings, probed = self.run.settings, slice(-shares.shape[1], None)
        rewards = self._collector.predator_rewards[:, probed]
        episode_starts = rollout.episode_steps[:, probed] == 0
        returns, values = np.empty(rewards.shape), np.zeros(episode_starts.shape)
        compute_advantages(rewards, values, episode_starts, settings.discount, 1.0, returns)
        is_gated = returns <= returns.mean(axis=1, keepdims=True)
        rollout.rewards[:, probed] -= settings.collaboration_weight * shares * is_gated[..., None]

    def get_weight_arrays(self) -> Arrays:
        arrays = {}
        for learner in self.learners:
            arrays[f"{learner.side}.critic.returns"] = learner.return_moments
            for role, network in learner.networks.items():
                for name, array in network.layers._asdict().items():
                    arrays[f"{learner.side}.{role}.{name}"] = array
        return {name: array for name, array in arrays.items() if array.size}

    def state_dict(self) -> tuple[Arrays, dict[str, int]]:
        """Return the networks with their moments, the return statistics and the bonus state."""
        return self._state | self._collector_state, {}

    def load_state_dict(self, arrays: Arrays, counters: dict[str, int]) -> None:
        for name, array in self._state.items():
            array[...] = arrays[name].reshape(array.shape)
        self._collector.load_state_dict(arrays)

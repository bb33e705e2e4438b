"""The MADDPG trainer, which interleaves collecting transitions with updates."""

import numpy as np
import torch

from pursuit_env.game.observations import Layout

from ..training.loop import Arrays, BaseTrainer, train
from ..training.run import Run
from .actors import sample_actions, stack_actors
from .learner import Learner, update_learners
from .replay import ReplayBuffer

__all__ = ["Run", "Trainer", "train"]


class Trainer(BaseTrainer):
    """Trains the learners of `run` with MADDPG, on the torch device `device`."""

    def __init__(self, run: Run, device: str = "cpu") -> None:
        super().__init__(run)
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"torch cannot use the device {device!r}: {error}") from None
        config, settings, self.n_updates = run.config, run.settings, 0
        rng = np.random.default_rng(run.seed)
        arguments = config, settings, rng, self.device, run.start
        self.learners = [Learner(name, *arguments) for name in run.learning]
        self._networks = {
            f"{learner.name}.{role}": network
            for learner in self.learners
            for role, network in learner.networks.items()
        }
        self._indices = [learner.index for learner in self.learners]
        self._can_terminate = config.on_capture == "end"
        capacity = min(settings.buffer_size, self.n_rounds * self.n_envs * config.max_cycles)
        n_obs = Layout.of(config).size
        self.replay = ReplayBuffer(capacity, len(config.agents), n_obs, self._can_terminate)

    def collect_and_update(self) -> float:
        """Run `max_cycles` steps in every world, with an update every `steps_per_update` transitions."""
        collector, settings = self._collector, self.run.settings
        rng, thread_count = self._start_round(self.round_count), torch.get_num_threads()
        for step in range(self.n_steps):
            observations, active_mask = collector.observations, collector.active_mask
            layers = stack_actors([learner.actor.get_arrays() for learner in self.learners])
            sampled = sample_actions(layers, observations[:, self._indices], settings.noise, rng)
            collector.actions[:, self._indices] = sampled
            actions = collector.actions * active_mask[..., None]
            rewards = collector.step(is_last_step=step == self.n_steps - 1)
            rewards = collector.add_shaping(rewards, observations)
            next_actions = collector.actions * active_mask[..., None]
            not_terminated = [~collector.terminated] * self._can_terminate
            inputs = observations, actions, collector.observations, next_actions
            self.replay.add(*inputs, rewards, active_mask, *not_terminated)
            due_count = (self.replay.n_added - settings.warmup_steps) // settings.steps_per_update
            while self.n_updates < due_count:
                self._update(rng)
        torch.set_num_threads(thread_count)  # The updates changed it.
        return collector.mean_return

    def _update(self, rng: np.random.Generator) -> None:
        settings = self.run.settings
        rows = torch.from_numpy(self.replay.sample(settings.batch_size, rng)).to(self.device)
        noise = rng.standard_normal((2, len(self.learners), 2, settings.batch_size), np.float32)
        noise *= settings.noise
        self.n_updates += 1
        noise_tensor = torch.from_numpy(noise).to(self.device)
        update_learners(self.learners, self.replay.split(rows), noise_tensor, self.n_updates)

    def get_weight_arrays(self) -> Arrays:
        return {
            f"{owner}.{name}": array
            for owner, network in self._networks.items()
            for name, array in network.get_arrays().items()
        }

    def state_dict(self) -> tuple[Arrays, dict[str, int]]:
        """Return the networks with their targets and moments, the replay buffer and the bonus state."""
        arrays = {name: network.state.cpu().numpy() for name, network in self._networks.items()}
        arrays |= self._collector.state_dict()
        counters = {"updates": self.n_updates, "steps": self.replay.n_added}
        return arrays | {"replay": self.replay.rows}, counters

    def load_state_dict(self, arrays: Arrays, counters: dict[str, int]) -> None:
        self.n_updates, self.replay.n_added = int(counters["updates"]), int(counters["steps"])
        self.replay.rows[...] = arrays["replay"]
        for name, network in self._networks.items():
            network.state.copy_(torch.from_numpy(arrays[name]))
        self._collector.load_state_dict(arrays)

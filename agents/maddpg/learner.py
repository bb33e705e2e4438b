"""The MADDPG update."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from _pursuit.threads import map_parallel
from pursuit_env.game.config import Config
from pursuit_env.game.observations import Layout

from ..training.weights import Weights
from .actors import get_layer_shapes, initialize_weights
from .network import Network
from .replay import Batch
from .settings import Settings


def _map_to_unit_disc(z: Tensor) -> tuple[Tensor, Tensor]:
    """Squash `z` (2, batch) as `actors.sample_actions` does. Also return the scale factor."""
    scale = torch.addcmul(z.new_ones(()), z[0], z[0]).addcmul_(z[1], z[1]).rsqrt_()
    return z * scale, scale


class Learner:
    """The actor and centralised critic of the agent `name`, loaded from `start` if it has them."""

    def __init__(
        self,
        name: str,
        config: Config,
        settings: Settings,
        rng: np.random.Generator,
        device: torch.device,
        start: Weights | None = None,
    ) -> None:
        self.name, self.index, self.settings = name, config.agents.index(name), settings
        n_obs, n_agents = Layout.of(config).size, len(config.agents)
        self.observation_columns = slice(self.index * n_obs, (self.index + 1) * n_obs)
        action_column = n_agents * n_obs + 2 * self.index
        self.action_columns = slice(action_column, action_column + 2)
        self.networks, joint_size = {}, n_agents * (n_obs + 2)
        for role, n_inputs, n_outputs in (("actor", n_obs, 2), ("critic", joint_size, 1)):
            shapes = get_layer_shapes(n_inputs, settings.hidden, n_outputs)
            if start and name in start.header["learners"]:
                arrays = start.get_network(name, role, shapes)
            else:
                arrays = initialize_weights(shapes, rng)
            self.networks[role] = Network(arrays, settings, device)
        self.actor, self.critic = self.networks.values()

    def fill_next_actions(self, batch: Batch, noise: Tensor) -> None:
        """Write the target actor's actions, with `noise` (2, batch), into `batch.next_inputs`."""
        raw = self.actor.forward(batch.next_inputs[:, self.observation_columns], target=True)
        actions = _map_to_unit_disc(raw + noise)[0] * batch.active_mask[:, self.index]
        batch.next_inputs[:, self.action_columns] = actions.T

    def update(self, batch: Batch, noise: Tensor, step: int) -> None:
        """Update the critic, then the actor, ignoring rows where the pendulum replaced the agent."""
        actor, critic, settings, inputs = self.actor, self.critic, self.settings, batch.inputs
        row_weights = batch.active_mask[None, :, self.index] / len(inputs)

        # Critic: mean (Q - r - discount × Q_target)², bootstrapping through the time limit.
        next_values = critic.forward(batch.next_inputs, target=True)
        if batch.not_terminated.shape[1]:
            next_values.mul_(batch.not_terminated.T)
        td_target = torch.add(batch.rewards[:, self.index], next_values, alpha=settings.discount)
        td_error = critic.forward(inputs).sub_(td_target)
        critic.apply_gradients(td_error.mul_(row_weights + row_weights), inputs, step)

        # Actor: -mean Q with its own action resampled, plus output_penalty × mean raw².
        observations, columns = inputs[:, self.observation_columns], self.action_columns
        raw = actor.forward(observations)
        action, scale = _map_to_unit_disc(raw + noise)
        critic.forward(inputs, delta=(columns, action - inputs[:, columns].T))
        gradient = critic.compute_input_gradient(-row_weights, columns)
        gradient.addcmul_(action, (action * gradient).sum(0), value=-1).mul_(scale)
        gradient.addcmul_(raw, row_weights, value=settings.output_penalty)
        actor.apply_gradients(gradient, observations, step)


def update_learners(learners: Sequence[Learner], batch: Batch, noise: Tensor, step: int) -> None:
    """Run update number `step`, counted from 1. `noise` has shape (2, n_learners, 2, batch)."""
    _map_learners(learners, lambda i, learner: learner.fill_next_actions(batch, noise[0, i]))
    _map_learners(learners, lambda i, learner: learner.update(batch, noise[1, i], step))


def _map_learners(learners: Sequence[Learner], task: Callable[[int, Learner], Any]) -> None:
    """Run each learner on a single thread, so that the weights do not depend on the thread count."""

    def run_task(index: int) -> None:
        if torch.get_num_threads() != 1:
            torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # A dead unit's moments decay into slow denormals.
        try:
            with torch.inference_mode():
                task(index, learners[index])
        finally:
            torch.set_flush_denormal(False)

    map_parallel(run_task, range(len(learners)))

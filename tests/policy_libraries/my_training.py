"""Networks in the styles of JaxMARL's baselines. The docs' flax example imports this module."""

import flax.linen as nn
import jax
from flax import struct


@struct.dataclass
class Categorical:
    """The part of distrax's class that a rollout uses."""

    logits: jax.Array

    def sample(self, *, seed):
        return jax.random.categorical(seed, self.logits)


class ActorCritic(nn.Module):
    action_count: int
    scale: float = 1.0

    @nn.compact
    def __call__(self, observations, avail_actions=None):
        features = nn.tanh(nn.Dense(16)(observations))
        logits = self.scale * nn.Dense(self.action_count)(features)
        logits = logits if avail_actions is None else logits - 1e10 * (1 - avail_actions)
        return Categorical(logits), nn.Dense(1)(features)[..., 0]


def scan_cell(cell, hidden, features, dones):
    def step(cell, carry, inputs):
        carry = jax.tree.map(lambda part: part * ~inputs[1][:, None], carry)
        return cell(carry, inputs[0])

    scan = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
    return scan(cell, hidden, (features, dones))


class RecurrentActor(nn.Module):
    """Takes `(obs, done, mask)` if `has_masks`, or else `(obs, done)`. It is almost deterministic."""

    has_masks: bool
    action_count: int = 3

    @nn.compact
    def __call__(self, hidden, inputs):
        observations, dones, masks = inputs if self.has_masks else (*inputs, 1)
        hidden, features = scan_cell(nn.GRUCell(8), hidden, observations, dones)
        logits = 1e6 * nn.Dense(self.action_count)(features) - 1e10 * (1 - masks)
        return hidden, Categorical(logits), features.sum(-1)


class RecurrentQNetwork(nn.Module):
    @nn.compact
    def __call__(self, hidden, observations, dones):
        hidden, features = scan_cell(nn.OptimizedLSTMCell(8), hidden, observations, dones)
        return hidden, nn.Dense(3)(features)

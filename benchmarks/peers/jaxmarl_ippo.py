"""IPPO on JaxMARL's MPE_simple_tag_v3, jitted from the first step to the last update.

It has the settings of JaxMARL's own feed-forward baseline, which its package omits: one
64 × 64 tanh actor and one such critic for all four agents, and 4 epochs of 4 minibatches.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxmarl import make

import workloads as w

UPDATES, EPOCHS, MINIBATCHES, CLIP = 8, 4, 4, 0.2


def make_mlp(output_size: int) -> nn.Module:
    return nn.Sequential([nn.Dense(64), nn.tanh, nn.Dense(64), nn.tanh, nn.Dense(output_size)])


class ActorCritic(nn.Module):
    @nn.compact
    def __call__(self, observations: Any) -> Any:
        logits, value = (make_mlp(output_size)(observations) for output_size in (5, 1))
        return jax.nn.log_softmax(logits), value[..., 0]


def compute_loss(weights: Any, minibatch: Any) -> Any:
    observations, actions, old_log_probs, old_values, advantages = minibatch
    log_probs, values = ActorCritic().apply(weights, observations)
    ratio = jnp.exp(jnp.take_along_axis(log_probs, actions[:, None], 1)[:, 0] - old_log_probs)
    returns = advantages + old_values
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    clipped_values = old_values + (values - old_values).clip(-CLIP, CLIP)
    value_loss = jnp.maximum((values - returns) ** 2, (clipped_values - returns) ** 2).mean() / 4
    clipped_ratio = ratio.clip(1 - CLIP, 1 + CLIP)
    policy_loss = -jnp.minimum(ratio * advantages, clipped_ratio * advantages).mean()
    return policy_loss + value_loss + 0.01 * (jnp.exp(log_probs) * log_probs).sum(1).mean()


def make_ippo_workload(n_worlds: int) -> w.Workload:
    env, n_steps = make("MPE_simple_tag_v3", num_obs=0), w.ROLLOUT_STEPS[n_worlds]
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(2.5e-4, eps=1e-5))

    def stack_observations(observations: Any) -> Any:
        width = max(array.shape[1] for array in observations.values())
        parts = [observations[agent] for agent in env.agents]
        return jnp.concatenate([jnp.pad(p, ((0, 0), (0, width - p.shape[1]))) for p in parts])

    def step_worlds(carry: Any, key: Any) -> Any:
        (weights, observations, state), (action_key, env_key) = carry, jax.random.split(key)
        log_probs, values = ActorCritic().apply(weights, observations)
        actions = jax.random.categorical(action_key, log_probs)
        next_observations, state, *outputs, _ = jax.vmap(env.step)(
            jax.random.split(env_key, n_worlds),
            state,
            dict(zip(env.agents, actions.reshape(-1, n_worlds))),
        )
        rewards, dones = (jnp.concatenate([output[a] for a in env.agents]) for output in outputs)
        action_log_probs = jnp.take_along_axis(log_probs, actions[:, None], 1)[:, 0]
        transition = observations, actions, action_log_probs, values, rewards, dones
        return (weights, stack_observations(next_observations), state), transition

    def accumulate_gae(carry: Any, transition: Any) -> Any:
        (advantage, next_value), (value, reward, dones) = carry, transition
        advantage = reward + 0.99 * (1 - dones) * (next_value + 0.95 * advantage) - value
        return (advantage, value), advantage

    def apply_gradients(carry: Any, minibatch: Any) -> Any:
        gradients = jax.grad(compute_loss)(carry[0], minibatch)
        updates, optimizer_state = optimizer.update(gradients, carry[1])
        return (optax.apply_updates(carry[0], updates), optimizer_state), None

    def run_update(carry: Any, key: Any) -> Any:
        weights, optimizer_state, observations, state = carry
        keys = jax.random.split(key, n_steps + EPOCHS)
        (_, observations, state), trajectory = jax.lax.scan(
            step_worlds, (weights, observations, state), keys[:n_steps]
        )
        last_value = ActorCritic().apply(weights, observations)[1]
        advantages = jax.lax.scan(
            accumulate_gae, (0 * last_value, last_value), trajectory[3:], reverse=True, unroll=8
        )[1]
        batch = [array.reshape(-1, *array.shape[2:]) for array in (*trajectory[:4], advantages)]

        def run_epoch(carry: Any, key: Any) -> Any:
            order = jax.random.permutation(key, len(batch[0])).reshape(MINIBATCHES, -1)
            return jax.lax.scan(apply_gradients, carry, [array[order] for array in batch])

        train_state, _ = jax.lax.scan(run_epoch, (weights, optimizer_state), keys[n_steps:])
        return (*train_state, observations, state), None

    key = jax.random.key(0)
    observations, state = jax.vmap(env.reset)(jax.random.split(key, n_worlds))
    weights = ActorCritic().init(key, stack_observations(observations))
    initial_carry = weights, optimizer.init(weights), stack_observations(observations), state
    run = jax.jit(lambda carry: jax.lax.scan(run_update, carry, jax.random.split(key, UPDATES))[0])
    jax.block_until_ready(run(initial_carry))
    return lambda: jax.block_until_ready(run(initial_carry)), UPDATES * n_steps * n_worlds


w.run_benchmark(ippo=make_ippo_workload)

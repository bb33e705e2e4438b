"""JaxMARL's MPE_simple_tag_v3, with its own auto-reset: a jitted loop, or `lax.scan`."""

import sys
from typing import Any

import jax
from jaxmarl import make

import workloads as w

STEPS = 4 * w.EPISODE_STEPS


def make_vector_workload(n_worlds: int) -> w.Workload:
    env, key = make("MPE_simple_tag_v3", num_obs=0, action_type="Continuous"), jax.random.key(0)
    initial_carry = key, jax.vmap(env.reset)(jax.random.split(key, n_worlds))[1]
    actions = {agent: jax.random.uniform(key, (STEPS, n_worlds, 5)) for agent in env.agents}

    @jax.jit
    def step_worlds(carry: Any, action: Any) -> Any:
        key, step_key = jax.random.split(carry[0])
        observations, state, rewards, dones, _ = jax.vmap(env.step)(
            jax.random.split(step_key, n_worlds), carry[1], action
        )
        return (key, state), (observations, rewards, dones)

    actions_by_step = [{agent: array[t] for agent, array in actions.items()} for t in range(STEPS)]

    def run_loop(carry: Any, _: Any) -> Any:
        for action in actions_by_step:
            carry, outputs = step_worlds(carry, action)
        return carry, outputs

    run_scan = jax.jit(lambda *inputs: jax.lax.scan(step_worlds, *inputs))
    run = run_loop if sys.argv[3] == "loop" else run_scan
    return lambda: jax.block_until_ready(run(initial_carry, actions)), STEPS * n_worlds


w.run_benchmark(vector=make_vector_workload)

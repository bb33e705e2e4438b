"""Two agents, each alone in its own copy of MPE's `simple`, that observe each other's offset.

An observation holds the velocity, the landmark's offset, the position and the teammate's offset.
"""

from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

AGENTS = ("agent_0", "agent_1")
VELOCITY, LANDMARK, TEAMMATE = slice(0, 2), slice(2, 4), slice(6, 8)
CHANNELS = {"teammate": TEAMMATE}


class Mpe2Copies(ParallelEnv):
    """The copies in MPE2."""

    def __init__(self) -> None:
        from mpe2 import simple_v3

        self.metadata, self.possible_agents = {"name": "copies of simple"}, list(AGENTS)
        self._copies = {agent: simple_v3.parallel_env(continuous_actions=True) for agent in AGENTS}

    def action_space(self, agent: str) -> Any:
        return self._copies[agent].action_space("agent_0")

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents = list(AGENTS)
        seeds = np.random.default_rng(seed).integers(2**31, size=len(AGENTS)).tolist()
        outputs = [env.reset(seed=seed) for env, seed in zip(self._copies.values(), seeds)]
        return self._merge_outputs(outputs)

    def step(self, actions: dict[str, Any]) -> Any:
        outputs = [env.step({"agent_0": actions[agent]}) for agent, env in self._copies.items()]
        self.agents = [agent for agent, env in self._copies.items() if env.agents]
        return self._merge_outputs(outputs)

    def _merge_outputs(self, outputs: list[Any]) -> Any:
        observations, *others = (
            {agent: values["agent_0"] for agent, values in zip(AGENTS, by_copy)}
            for by_copy in zip(*outputs)
        )
        positions = [env.unwrapped.world.agents[0].state.p_pos for env in self._copies.values()]
        for agent, own, other in zip(AGENTS, positions, positions[::-1]):
            parts = observations[agent], own, other - own
            observations[agent] = np.concatenate(parts, dtype=np.float32)
        return observations, *others


def make_jaxmarl_copies() -> Any:
    import jax
    import jax.numpy as jnp
    import jaxmarl
    from jaxmarl.environments.multi_agent_env import MultiAgentEnv

    env = jaxmarl.make("MPE_simple_v3", action_type="Continuous")

    def merge_observations(observations: Any, state: Any) -> dict[str, Any]:
        positions = state.p_pos[:, 0]
        parts = observations["agent_0"], positions, positions[::-1] - positions
        return dict(zip(AGENTS, jnp.concatenate(parts, axis=1)))

    class JaxMarlCopies(MultiAgentEnv):
        def __init__(self) -> None:
            super().__init__(len(AGENTS))
            self.agents = list(AGENTS)
            self.action_spaces = dict.fromkeys(AGENTS, env.action_space("agent_0"))

        def reset(self, key: Any) -> Any:
            observations, state = jax.vmap(env.reset)(jax.random.split(key))
            return merge_observations(observations, state), state

        def step_env(self, key: Any, state: Any, actions: dict[str, Any]) -> Any:
            batch = {"agent_0": jnp.stack([actions[agent] for agent in AGENTS])}
            outputs = jax.vmap(env.step_env)(jax.random.split(key), state, batch)
            observations, state, rewards, dones, _ = outputs
            rewards = dict(zip(AGENTS, rewards["agent_0"]))
            dones = dict.fromkeys([*AGENTS, "__all__"], dones["__all__"][0])
            return merge_observations(observations, state), state, rewards, dones, {}

    return JaxMarlCopies()

"""Run one scored episode, and read the collaboration score."""

import pettingzoo

import agents
import pursuit_env  # noqa: F401 (registers the ids)

env = pettingzoo.make("pursuit-collab-v0")
team = agents.make("spring", env, seed=0)
prey = agents.make("maddpg-prey", env, against="spring", seed=0)
obs, infos = env.reset(seed=0)
while env.agents:
    obs, rewards, terminations, truncations, infos = env.step(team.act(obs) | prey.act(obs))
result = infos["predator_1"]["collaboration"]
print(f"score {result['score']:.2f}, p = {result['p_value']}")

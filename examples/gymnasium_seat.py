"""Control one predator through Gymnasium, while plugins control the others."""

import gymnasium

from pursuit_env import Layout

env = gymnasium.make("pursuit_env:PursuitCollab-v0", control="predator_0", team="spring")
observation, info = env.reset(seed=0)
truncated = False
while not truncated:
    prey_offset = observation[Layout.of().prey]
    observation, reward, terminated, truncated, info = env.step(10 * prey_offset)
result = info["collaboration"]  # The learner's own score: only it observes the pendulum.
print(f"score {result['score']:.2f}, p = {result['p_value']}")

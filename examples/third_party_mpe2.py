"""Score two teams in MPE2's unmodified simple_tag, with collisions and a fleeing prey.

pip install mpe2
"""

import numpy as np
from mpe2 import simple_tag_v4

from collab_wrappers import PendulumProbe, ScoreCollaboration, summarize

TEAM = ["adversary_0", "adversary_1", "adversary_2"]


def compute_action(observation: np.ndarray, agent: str, stiffness: float) -> np.ndarray:
    """Predators chase, joined by springs of length 0.5. The prey flees and avoids the edges."""
    offsets = observation[8:14].reshape(3, 2)  # For a predator, the last is the prey.
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    if agent in TEAM:
        extension = (offsets - 0.5 * offsets / distances)[:2].sum(axis=0)
        force = offsets[2] / distances[2] + stiffness * extension
    else:
        force = -(offsets / distances**3).sum(axis=0) - 8 * observation[2:4] ** 3
    x, y = force / np.linalg.norm(force)
    return np.clip([0, -x, x, -y, y], 0, 1).astype(np.float32)


for name, stiffness in {"independent": 0.0, "coupled": 2.0}.items():
    env = simple_tag_v4.parallel_env(max_cycles=1000, continuous_actions=True)
    env = ScoreCollaboration(PendulumProbe(env, team=TEAM, prey=["agent_0"]))
    results = []
    for seed in range(4):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            actions = {
                agent: compute_action(observations[agent], agent, stiffness) for agent in env.agents
            }
            observations, *_, infos = env.step(actions)
        results.append(infos["adversary_0"]["collaboration"])
    summary = summarize(results)
    print(f"{name}: score {summary.score}, p = {summary.p_value:.2g}")

"""A new simulator family needs one class and one entry in the registry."""

import numpy as np

from collab_wrappers import PendulumProbe
from collab_wrappers.simulators import registry
from collab_wrappers.simulators.simulator import Simulator


class DroneEnvSimulator(Simulator):
    def __init__(self, env):
        super().__init__(env, env.possible_agents)

    def get_positions(self, names):
        return np.array([[self.env.locations[name] for name in names]])

    def move_agent(self, agent, target):
        saved, self.env.locations[agent] = self.env.locations[agent], target[0, 0]
        return lambda: self.env.locations.update({agent: saved})

    def observe(self, agent):
        return self.env.compute_observation(agent)


def test_a_registered_family_needs_no_callbacks(drone_example, monkeypatch):
    team = drone_example.DroneEnv().possible_agents
    expected = PendulumProbe(drone_example.DroneEnv(), team=team, **drone_example.FUNCTIONS).reset(
        seed=0
    )[0]
    entry = drone_example.__name__, "DroneEnv", f"{__name__}:DroneEnvSimulator"
    monkeypatch.setattr(registry, "SIMULATORS", [*registry.SIMULATORS, entry])
    env = PendulumProbe(drone_example.DroneEnv(), team=team)
    np.testing.assert_equal(env.reset(seed=0)[0], expected)
    assert isinstance(env.simulator, DroneEnvSimulator)

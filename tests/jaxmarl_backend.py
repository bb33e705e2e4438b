"""Check the JaxMARL backend. `test_jaxmarl.py` runs this in a virtual environment of its own."""

import jaxmarl
import numpy as np
import pytest
from jaxmarl.environments.smax import map_name_to_scenario
from jaxmarl.wrappers.baselines import JaxMARLWrapper, LogWrapper

import pursuit_lab
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.rollout import RolloutRunner

SMALL = {"metrics": ["benefit"], "benefit_episodes": 20, "max_cycles": 5, "baselines": False}
CHANNELS = {
    "MPE_simple_adversary_v3": ["position"],
    "MPE_simple_crypto_v3": ["message"],
    "MPE_simple_reference_v3": ["message"],
    "MPE_simple_speaker_listener_v4": ["message"],
    "MPE_simple_world_comm_v3": ["position", "message"],
    "SMAX": ["position", "health", "attack"],
    "overcooked": ["position", "orientation", "inventory"],
}


@pytest.mark.parametrize("name", CHANNELS)
def test_real_channels_give_the_real_observations(name):
    options = {"scenario": map_name_to_scenario("3m")} if name == "SMAX" else {}
    backend = create_backend(lambda: LogWrapper(jaxmarl.make(name, **options)))
    assert [channel.name for channel in backend.channels] == CHANNELS[name]
    *_, timestep = RolloutRunner.from_players(backend, "random", "random", 0).iterate_steps(
        range(100), 3
    )
    real = [timestep.channels] * len(backend.agents)
    np.testing.assert_allclose(backend.observe(real), timestep.observations, atol=1e-5)
    for channel in backend.channels:
        shifted = [{channel: np.roll(timestep.channels[channel], 1, axis=0)}] * len(backend.agents)
        is_constant = not np.ptp(timestep.channels[channel], axis=0).any()
        assert is_constant or (backend.observe(shifted) != timestep.observations).any()


class NegatedObservations(JaxMARLWrapper):
    def reset(self, key):
        observations, state = self._env.reset(key)
        return {agent: -value for agent, value in observations.items()}, state

    def step(self, key, state, actions):
        observations, *others = self._env.step(key, state, actions)
        return {agent: -value for agent, value in observations.items()}, *others


def test_wrapper_that_changes_observations_gets_channels_that_work():
    def make_env():
        return NegatedObservations(jaxmarl.make("MPE_simple_spread_v3"))

    with pytest.raises(ValueError, match=r"channels=\{'teammates': slice\(10, 14, None\)\}"):
        pursuit_lab.evaluate("random", env=make_env)
    channels = {"teammates": slice(10, 14)}
    result = pursuit_lab.evaluate(
        lambda o: 1 + (o[..., 4] < 0), env=make_env, channels=channels, **SMALL
    )
    assert result.benefit.mean == result.benefit.ci95 == 0 and result.score is None


def test_turn_based_game_is_refused():
    with pytest.raises(TypeError, match="Hanabi is a turn-based game"):
        pursuit_lab.evaluate("random", env=lambda: jaxmarl.make("hanabi"))


def test_cross_play():
    teams = {"left": lambda o: np.ones(o.shape[:2]), "right": lambda o: np.full(o.shape[:2], 2)}
    result = pursuit_lab.cross_play(
        teams, env=lambda: jaxmarl.make("MPE_simple_spread_v3"), episodes=100
    )
    assert result.matrix[0, 1] > result.matrix[0, 0]  # Agents that split up cover more landmarks.

"""The probe shows the pendulum in every slot, and changes no mask, path or random stream."""

import contextlib
import random

import numpy as np
import pytest
import torch
import vmas
from gymnasium.spaces import Discrete
from pettingzoo.utils import aec_to_parallel, parallel_to_aec
from vmas.scenarios.mpe.simple_spread import Scenario as SpreadScenario

import pursuit_lab
from collab_wrappers import PendulumProbe, RecordTrajectories
from pursuit_env import per_agent

DRONES = ["ada", "bo", "cy"]
AGENTS = ["agent_0", "agent_1", "agent_2"]


class FirstAgentScenario(SpreadScenario):
    """The first agent's `observation` call computes every agent's observation."""

    def observation(self, agent):
        if agent is self.world.agents[0]:
            self.cache = {a: SpreadScenario.observation(self, a) for a in self.world.agents}
        return self.cache[agent]


class NoisyScenario(SpreadScenario):
    """Observing draws from all three global generators, and raises once `is_broken` is set."""

    is_broken = False

    def observation(self, agent):
        noise = torch.rand(1) + np.random.rand() + random.random()  # noqa: NPY002
        if self.is_broken:
            raise RuntimeError("broken sensor")
        return super().observation(agent) + 0.01 * noise


def collect_observations(env, step_count=7):
    """Return a VMAS environment's observations under zero actions: (step, agent, world, feature)."""
    env.reset(seed=0)
    actions = [torch.zeros(env.num_envs, 2)] * env.n_agents
    return torch.stack([torch.stack(env.step(actions)[0]) for _ in range(step_count)])


@pytest.mark.parametrize(
    "options", [{}, *({"agent": agent} for agent in AGENTS), {"pendulum_viewer": True}]
)
def test_shared_observation_cache_gives_the_same_observations(options):
    expected, actual = (
        collect_observations(PendulumProbe(vmas.make_env(scenario, 6), team=AGENTS, **options))
        for scenario in ("simple_spread", FirstAgentScenario())
    )
    assert torch.equal(actual, expected)


@pytest.mark.slow
def test_shared_observation_cache_gives_the_same_evaluation():
    policy = per_agent(lambda observation, agent: observation[10:12] + observation[12:14])
    expected, actual = (
        pursuit_lab.evaluate(
            policy,
            env=lambda scenario=scenario: vmas.make_env(scenario(), 100, max_steps=10),
            metrics=["strength", "benefit"],
            benefit_episodes=100,
            baselines=False,
        )
        for scenario in (SpreadScenario, FirstAgentScenario)
    )
    assert (
        actual.strength.mean == pytest.approx(expected.strength.mean) and actual.strength.mean > 0
    )
    assert actual.benefit.mean == pytest.approx(expected.benefit.mean)


@pytest.mark.parametrize("slot", DRONES)
def test_shared_observation_cache_in_a_callback_simulator(drone_example, slot):
    class CachedDroneEnv(drone_example.DroneEnv):
        def compute_observation(self, agent):
            if agent == "ada":
                self.cache = {
                    name: drone_example.DroneEnv.compute_observation(self, name) for name in DRONES
                }
            return self.cache[agent]

    expected, actual = (
        PendulumProbe(env, team=DRONES, agent=slot, **drone_example.FUNCTIONS).reset(seed=0)[0]
        for env in (drone_example.DroneEnv(), CachedDroneEnv())
    )
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("slot", range(3))
def test_road_traffic_shows_the_pendulum_on_its_map_in_every_slot(slot):
    inner = vmas.make_env("road_traffic", 2, n_agents=3, is_add_noise=False, is_apply_mask=False)
    env = PendulumProbe(inner, team=AGENTS, agent=AGENTS[slot])
    observations = env.reset(seed=0)
    half_size = np.array([inner.scenario.world_x_dim, inner.scenario.world_y_dim]) / 2
    tips = torch.tensor(half_size * (1 + env.trajectory_source.tips), dtype=torch.float32)
    normalizers = inner.scenario.normalizers
    for viewer in set(range(3)) - {slot}:
        expected = (tips - inner.agents[viewer].state.pos).norm(dim=1, keepdim=True)
        neighbours = observations[viewer][:, 10:].reshape(2, 2, 11)  # vertices, velocity, distance
        centres = neighbours[..., :8].reshape(2, 2, 4, 2).mean(dim=2) * normalizers.pos
        for distances in (centres.norm(dim=2), neighbours[..., 10] * normalizers.distance_lanelet):
            assert torch.isclose(distances, expected, atol=1e-4).any(dim=1).all()


@pytest.mark.parametrize("hook", ["reward", "post_step"])
def test_teammate_positions_cached_by_a_step_raise_at_the_first_reset(hook):
    class CachedScenario(SpreadScenario):
        def update_cache(self):
            self.cached_position = self.world.agents[1].state.pos.clone()

        def reset_world_at(self, env_index=None):
            super().reset_world_at(env_index)
            self.update_cache()

        def post_step(self):
            if hook == "post_step":
                self.update_cache()

        def reward(self, agent):
            if hook == "reward":
                self.update_cache()
            return super().reward(agent)

        def observation(self, agent):
            return torch.cat([super().observation(agent), self.cached_position], dim=1)

    with pytest.raises(ValueError, match=r"observe agent_1 through values .* caches"):
        PendulumProbe(vmas.make_env(CachedScenario(), 2), team=AGENTS).reset(seed=0)


def test_a_landmark_that_follows_a_teammate_is_not_reported_as_a_cache():
    class CarryingScenario(SpreadScenario):
        def post_step(self):
            self.world.landmarks[0].set_pos(self.world.agents[1].state.pos.clone(), None)

    unprobed = collect_observations(vmas.make_env(CarryingScenario(), 2))
    probed = collect_observations(PendulumProbe(vmas.make_env(CarryingScenario(), 2), team=AGENTS))
    assert torch.equal(probed[..., :10], unprobed[..., :10]) and not torch.equal(probed, unprobed)


def test_a_generator_that_cannot_be_restored_raises_at_the_first_reset(drone_example):
    generator = np.random.default_rng(0)

    class ClosureDroneEnv(drone_example.DroneEnv):
        def compute_observation(self, agent):
            return super().compute_observation(agent) + generator.normal(0, 1e-8)

    class ClosureScenario(SpreadScenario):
        def observation(self, agent):
            self.latest = super().observation(agent) + generator.normal(0, 0.01)
            return self.latest

    for env in (
        PendulumProbe(ClosureDroneEnv(), team=DRONES, **drone_example.FUNCTIONS),
        PendulumProbe(vmas.make_env(ClosureScenario(), 2), team=AGENTS),
    ):
        with pytest.raises(ValueError, match="would change the agents' paths"):
            env.reset(seed=0)


def test_an_invisible_slot_warns_at_the_first_reset(drone_example):
    class PartialDroneEnv(drone_example.DroneEnv):
        def compute_observation(self, agent):
            return np.array([self.locations[name] for name in (agent, "ada", "cy")])

    with pytest.warns(UserWarning, match="depends on the position of bo, so"):
        PendulumProbe(PartialDroneEnv(), team=DRONES, **drone_example.FUNCTIONS).reset(seed=0)


def test_a_large_batched_tensor_is_restored():
    class CountingScenario(SpreadScenario):
        def observation(self, agent):
            self.counts = getattr(self, "counts", torch.zeros(self.world.batch_dim, 2**17))
            self.counts += 1
            return super().observation(agent)

    unprobed, inner = (vmas.make_env(CountingScenario(), 3) for _ in range(2))
    unprobed.reset(), PendulumProbe(inner, team=AGENTS).reset()
    assert torch.equal(inner.scenario.counts, unprobed.scenario.counts)


@pytest.mark.parametrize("is_broken", [False, True])
def test_random_streams_are_as_without_the_probe(is_broken):
    samples = []
    for is_probed in (False, True):
        torch.manual_seed(1), np.random.seed(1), random.seed(1)  # noqa: NPY002
        inner = vmas.make_env(NoisyScenario(), 2, seed=0)
        env = PendulumProbe(inner, team=AGENTS) if is_probed else inner
        collect_observations(env)
        if is_probed:
            inner.scenario.is_broken = is_broken
            with pytest.raises(RuntimeError) if is_broken else contextlib.nullcontext():
                env.simulator.observe_unmodified(AGENTS)
            inner.scenario.is_broken = False
        own_draws = torch.rand(1).item(), np.random.rand(), random.random()  # noqa: NPY002
        samples.append((own_draws, inner.reset()[0].tolist()))
    assert samples[0] == samples[1]


@pytest.mark.parametrize(
    "index, expected",
    [
        (torch.tensor(1), [2, 3, 5]),
        (torch.tensor([1]), [2, 3, 5]),
        (np.int64(1), [2, 3, 5]),
        (None, [2, 2, 3, 3]),
    ],
)
def test_reset_at_ends_the_recording_of_its_worlds(index, expected):
    env = RecordTrajectories(PendulumProbe(vmas.make_env("simple_spread", 2, seed=0), team=AGENTS))
    for step in range(5):
        if step == 2:
            env.reset_at(index)
        env.step(env.get_random_actions())
    assert sorted(episode.n_steps for episode in env.trajectories) == expected


@pytest.fixture
def masked_drone_env(drone_example):
    class MaskedDroneEnv(drone_example.DroneEnv):
        """Drones move along x. A move is illegal if a teammate is in that direction.

        Observing writes the mask in place, to an array that observations and infos share.
        """

        render_mode = None

        def __init__(self, location="observation"):
            super().__init__(max_cycles=10)
            self.location, self.masks = location, {name: np.ones(3, np.int8) for name in DRONES}

        def action_space(self, agent):
            return Discrete(3)

        def compute_mask(self, agent):
            offsets = super().compute_observation(agent)[1:, 0]
            return np.array([(offsets > 0).all(), True, (offsets < 0).all()], np.int8)

        def compute_observation(self, agent):
            self.masks[agent][:] = self.compute_mask(agent)
            mask = {"action_mask": self.masks[agent]} if self.location == "observation" else {}
            return {"observation": super().compute_observation(agent)} | mask

        def build_infos(self):
            return {
                k: {"action_mask": m} if self.location == "info" else {}
                for k, m in self.masks.items()
            }

        def reset(self, seed=None, options=None):
            return super().reset(seed)[0], self.build_infos()

        def step(self, actions):
            assert all(self.compute_mask(k)[action] for k, action in actions.items()), "illegal"
            moves = {k: np.array([action - 1.0, 0, 0]) for k, action in actions.items()}
            return *super().step(moves)[:4], self.build_infos()

    return MaskedDroneEnv


@pytest.mark.parametrize("api", ["parallel", "aec"])
@pytest.mark.parametrize("location", ["observation", "info"])
@pytest.mark.parametrize("mode", ["isolated", "paper"])
def test_action_masks_are_real_and_obeyed(drone_example, masked_drone_env, api, location, mode):
    inner = masked_drone_env(location)
    options = {"to_action": lambda push, space: 2 * int(push[0] > 0)} if mode == "paper" else {}
    env = parallel_to_aec(inner) if api == "aec" else inner
    env = PendulumProbe(env, team=DRONES, pendulum_mode=mode, **drone_example.FUNCTIONS, **options)
    env = aec_to_parallel(env) if api == "aec" else env
    for seed in range(3):
        observations, infos = env.reset(seed=seed)
        while env.agents:
            source = observations if location == "observation" else infos
            masks = {agent: source[agent]["action_mask"] for agent in DRONES}
            np.testing.assert_equal(masks, {agent: inner.compute_mask(agent) for agent in DRONES})
            observations, *_, infos = env.step({k: mask.argmax() for k, mask in masks.items()})


@pytest.mark.slow
def test_evaluate_gives_real_action_masks(drone_example, masked_drone_env):
    policy = per_agent(lambda observation, agent: observation["action_mask"].argmax())
    evaluation = pursuit_lab.evaluate(
        policy,
        env=masked_drone_env,
        episodes=1,
        benefit_episodes=20,
        baselines=False,
        **drone_example.FUNCTIONS,
    )
    assert evaluation.strength.mean == 0

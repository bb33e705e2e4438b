"""In every scenario of MPE2 and VMAS, the probe changes only what teammates observe of the slot."""

import random
import warnings

import numpy as np
import pytest
import torch
import vmas
from mpe2.all_modules import mpe_environments

from collab_wrappers import PendulumProbe

STEP_COUNT = 6  # The simulator is checked at steps 0 and 5.
WORLD_COUNT = 4

# The lowest observation index that describes a teammate's position or velocity, according to each
# scenario's source. In any other scenario, no observation may change.
MPE_TEAMMATE_INDEX = {
    "collect_treasure_v1": 4,
    "simple_adversary_v3": 4,
    "simple_push_v3": 6,
    "simple_spread_v4": 10,
    "simple_tag_v4": 8,
    "simple_world_comm_v3": 14,
}
VMAS_TEAMMATE_INDEX = {
    "discovery": 19,
    "football": 16,
    "give_way": 4,
    "navigation": 6,
    "pollock": 0,
    "road_traffic": 10,
    "sampling": 4,
    "simple_adversary": 4,
    "simple_push": 4,
    "simple_spread": 10,
    "simple_tag": 8,
    "simple_world_comm": 14,
    "wind_flocking": 4,
}
# Small worlds, noise, and sensors that perceive teammates at any distance.
VMAS_OPTIONS = {
    "discovery": {"n_agents": 3, "use_agent_lidar": True, "lidar_range": 3},
    "football": {"n_blue_agents": 2, "n_red_agents": 2, "ai_red_agents": False},
    "give_way": {"observe_rel_pos": True, "obs_noise": 0.1},
    "joint_passage": {"observe_joint_angle": True, "joint_angle_obs_noise": 0.1},
    "navigation": {"lidar_range": 3},
    "pollock": {"n_agents": 3, "n_lines": 1, "n_boxes": 1, "lidar": True},
    "road_traffic": {"n_agents": 3},
    "sampling": {"lidar_range": 3, "grid_spacing": 0.5},
    "waterfall": {"n_agents": 2},
    "wind_flocking": {"observe_rel_pos": True},
}


def get_random_states():
    """Return the global generators' states, then those that VMAS's environments share."""
    shared = vmas.simulator.environment.Environment.vmas_random_state
    numpy_state = np.random.get_state()  # noqa: NPY002
    return (
        torch.get_rng_state().numpy(),
        numpy_state,
        random.getstate(),
        shared[0].numpy(),
        *shared[1:],
    )


def add_probe(env, team, teammate_index, **options):
    """Wrap and reset `env`, which must warn exactly if no teammate is observed."""
    env = PendulumProbe(env, team=team, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env.reset(seed=0)
    is_blind = any("cannot perceive each other" in str(warning.message) for warning in caught)
    assert is_blind == (teammate_index is None)
    return env


def run_mpe(env, teammate_index):
    """Return the observations, and all other outcomes, of a team that ignores its teammates."""
    observations = env.reset(seed=0)[0]
    history, outcomes = [], []
    for _ in range(STEP_COUNT):
        actions = {
            agent: int(1000 * abs(observation[:teammate_index]).sum()) % env.action_space(agent).n
            for agent, observation in observations.items()
        }
        observations, *outcome = env.step(actions)
        history.append(observations)
        outcomes.append(
            [outcome, [body.state.p_pos.copy() for body in env.unwrapped.world.entities]]
        )
    outcomes.append([env.unwrapped.np_random.random(), get_random_states()])
    return {agent: np.array([step[agent] for step in history]) for agent in observations}, outcomes


@pytest.mark.parametrize("name", [name.removeprefix("mpe/") for name in mpe_environments])
def test_probe_changes_only_teammate_features_in_mpe(name):
    create_env = mpe_environments[f"mpe/{name}"].parallel_env
    team, teammate_index = create_env().possible_agents, MPE_TEAMMATE_INDEX.get(name)
    if len(team) == 1:
        with pytest.raises(ValueError, match="needs a teammate"):
            PendulumProbe(create_env(), team=team)
        return
    expected, expected_outcomes = run_mpe(create_env(), teammate_index)
    for slot in team:
        env = add_probe(create_env(), team, teammate_index, agent=slot)
        observations, outcomes = run_mpe(env, teammate_index)
        np.testing.assert_equal(outcomes, expected_outcomes)
        changed = {agent: observations[agent] != expected[agent] for agent in team}
        assert not changed[slot].any()
        assert not any(mask[:, :teammate_index].any() for mask in changed.values())
        assert any(mask.any() for mask in changed.values()) == (teammate_index is not None)


def run_vmas(env, teammate_index):
    """Return the observations, and all other outcomes, of a team that ignores its teammates."""
    observations = env.reset(seed=0)
    history, outcomes = [], []
    for step in range(STEP_COUNT):
        observations = env.reset_at(1) if step == 3 else observations
        actions = []
        for agent, observation in zip(env.agents, observations):
            phase = observation[:, :teammate_index].sum(dim=1, keepdim=True)
            phase = phase + torch.arange(env.get_agent_action_size(agent))
            actions.append(0.02 * phase.sin().abs() * agent.action.u_range_tensor.min().clip(max=1))
        observations, rewards, dones, infos = env.step(actions)
        history.append(observations)
        outcomes.append(
            [rewards, dones, infos, [body.state.pos.clone() for body in env.world.entities]]
        )
    return [torch.stack(steps) for steps in zip(*history)], outcomes, get_random_states()


@pytest.mark.filterwarnings("ignore:Force limits not specified")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in ("joint_passage", "road_traffic")))
        for name in sorted({*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios})
    ],
)
def test_probe_changes_only_teammate_features_in_vmas(name):
    envs = [
        vmas.make_env(name, WORLD_COUNT, seed=0, **VMAS_OPTIONS.get(name, {})) for _ in range(2)
    ]
    team, teammate_index = [agent.name for agent in envs[0].agents], VMAS_TEAMMATE_INDEX.get(name)
    if len(team) == 1:
        with pytest.raises(ValueError, match="needs a teammate"):
            PendulumProbe(envs[0], team=team)
        return
    envs[0].reset(seed=0)  # `add_probe` resets the other one.
    expected, expected_outcomes, expected_states = run_vmas(envs[0], teammate_index)
    env = add_probe(envs[1], team, teammate_index)
    observations, outcomes, states = run_vmas(env, teammate_index)
    torch.testing.assert_close(outcomes, expected_outcomes, rtol=0, atol=0)
    np.testing.assert_equal(states, expected_states)
    changed = [actual != unprobed for actual, unprobed in zip(observations, expected)]
    assert not any(mask[..., :teammate_index].any() for mask in changed)
    assert not any(changed[slot][-1, world].any() for world, slot in enumerate(env.pendulum_agent))
    assert any(mask.any() for mask in changed) == (teammate_index is not None)

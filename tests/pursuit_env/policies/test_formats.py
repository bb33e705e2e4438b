"""Functions with state, masks and noise, and dicts of them."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from mpe2 import simple_speaker_listener_v4

import pursuit_env
import pursuit_lab
from pursuit_env import as_policy, per_agent, wrap_recurrent

GAME = pursuit_env.parallel_env()
PREDATORS = ["predator_0", "predator_1", "predator_2"]
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (2, 3, 12)).astype(np.float32)


def accumulate_observations(observations, state):
    total = observations[..., :2] + (0 if state is None else state)
    return total, total


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
@pytest.mark.parametrize("is_dict", [False, True])
def test_partial_reset_clears_only_the_masked_worlds(zeros, is_dict):
    def step(observations, state):
        (count,) = state["counts"]
        assert type(count) is type(zeros(1))
        return count + 1, {"counts": (count + 1,)}

    shape = (2,) if is_dict else (3, 2)
    player = wrap_recurrent(step, lambda num_envs: {"counts": (zeros((num_envs, *shape)),)})
    policy = as_policy(dict.fromkeys(PREDATORS, player) if is_dict else player, GAME)
    policy(OBSERVATIONS), policy(OBSERVATIONS), policy.reset(np.array([True, False]))
    saved = policy.snapshot()
    for _ in range(2):
        assert policy(OBSERVATIONS)[..., 0].tolist() == [[1] * 3, [3] * 3]
        policy.restore(saved)


def test_partial_reset_needs_one_row_per_world():
    policy = as_policy(accumulate_observations, GAME)
    policy(OBSERVATIONS)
    with pytest.raises(ValueError, match="one row per world"):
        policy.reset(np.array([True, False]))


def test_state_persists_in_a_third_party_environment(support):
    shared = wrap_recurrent(accumulate_observations)
    for player in (accumulate_observations, shared, dict.fromkeys(support.AGENTS, shared)):
        actions = support.replay(player, Box(-99, 99, (2,)))
        np.testing.assert_allclose(actions, support.OBSERVATIONS[..., :2].cumsum(0), atol=1e-6)


@pytest.mark.slow
def test_blind_recurrent_sampler_has_no_benefit_in_our_game(support):
    def step(observations, state, rng):
        state = state / 2 + observations[..., pursuit_env.Layout.of().prey]
        return state + rng.normal(size=state.shape), state

    player = wrap_recurrent(step, lambda num_envs: np.zeros((num_envs, 2)))
    evaluation = support.evaluate(dict.fromkeys(PREDATORS, player))
    assert (evaluation.benefit.mean, evaluation.benefit.sd, evaluation.name) == (0, 0, "step")


def sample_with_rng(observations, action_mask, rng):
    return (rng.random(action_mask.shape) * action_mask).argmax(-1)


def sample_with_key(observations, avail_actions, key):
    return sample_with_rng(observations, avail_actions, np.random.default_rng(key))


@pytest.mark.parametrize(
    "player",
    [
        sample_with_rng,
        {"agent_0": sample_with_key, "agent_1": sample_with_rng},
        per_agent(lambda observation, agent, mask, rng: sample_with_rng(observation, mask, rng)),
        lambda observations, state, mask, key: (sample_with_key(observations, mask, key), state),
    ],
)
def test_blind_sampler_obeys_masks_and_has_no_benefit(player, support):
    evaluation = support.evaluate(player, env=support.MaskedEnv)
    assert evaluation.short_reward.sd > 0
    assert (evaluation.benefit.mean, evaluation.benefit.sd) == (0, 0)


def test_agents_of_a_dict_get_their_own_observations_and_noise():
    def sample(observations, rng):
        return rng.random((len(observations), 2))

    players = {"predator_0": lambda observations: observations[:, :2], "prey_0": "evader"}
    policy = as_policy(players | dict.fromkeys(PREDATORS[1:], sample), GAME, seed=0)
    actions = policy(OBSERVATIONS)
    np.testing.assert_equal(actions[:, 0], OBSERVATIONS[:, 0, :2])
    assert (actions[:, 1] != actions[:, 2]).all()


def test_dict_in_our_game_takes_plugins_and_names_the_agent_with_nan():
    players = dict.fromkeys(PREDATORS, "spring")
    expected = as_policy("spring", GAME, seed=0)(OBSERVATIONS)
    np.testing.assert_equal(as_policy(players, GAME, seed=0)(OBSERVATIONS), expected)
    with pytest.raises(ValueError, match="predator_2 is NaN"):
        as_policy(players | {"predator_2": lambda o: o[:, :2] * np.nan}, GAME)(OBSERVATIONS)


def test_dict_plays_agents_with_different_spaces(support):
    shapes = set()

    def select_action(observations):
        shapes.add(observations.shape[1:])
        return observations[:, -3:].argmax(-1)

    options = {"env": simple_speaker_listener_v4.parallel_env, "max_cycles": 3}
    assert support.evaluate(dict.fromkeys(["speaker_0", "listener_0"], select_action), **options)
    assert shapes == {(3,), (11,)}
    with pytest.raises(ValueError, match="Pass a dict"):
        support.evaluate(select_action, **options)


@pytest.mark.parametrize("is_third_party", [False, True])
@pytest.mark.parametrize(
    "player, message",
    [
        (lambda observation, agent: 0, r"Use pursuit_env.per_agent"),
        (lambda: 0, r"must take \(observations\)"),
        (lambda observations: (observations, None), "use pursuit_env.wrap_recurrent"),
        (lambda observations, state: observations, r"must return \(actions, state\)"),
        ({"nobody": accumulate_observations}, "agent in the dict of policies"),
        ({}, "has none for"),
    ],
)
def test_invalid_policy_is_named(player, message, is_third_party, support):
    with pytest.raises((TypeError, ValueError), match=message):
        support.evaluate(player, env=support.MaskedEnv if is_third_party else None)


@pytest.mark.parametrize(
    "arguments", [(lambda observations: 0,), (accumulate_observations, np.zeros(3))]
)
def test_wrap_recurrent_rejects_invalid_functions(arguments):
    with pytest.raises(TypeError, match="observations, state"):
        wrap_recurrent(*arguments)


class RecurrentQNetwork(torch.nn.Module):
    def __init__(self, input_size):
        super().__init__()
        self.cell, self.head = torch.nn.GRUCell(input_size, 8), torch.nn.Linear(8, 3, bias=False)

    def init_hidden(self):
        return torch.zeros(1, 8)

    def forward(self, inputs, hidden):
        hidden = self.cell(inputs, hidden)
        return self.head(hidden), hidden

    def act(self, obs, rnn_states, masks, available_actions=None, deterministic=False):
        hidden = torch.as_tensor(rnn_states)[:, 0] * torch.as_tensor(masks)
        logits, hidden = self(torch.as_tensor(obs), hidden)
        logits[torch.as_tensor(available_actions) == 0] = -1e10
        return logits.argmax(-1, keepdim=True), hidden[:, None]


@pytest.mark.parametrize("heading", ["EPyMARL", "The MAPPO reference code"])
def test_documented_recipe_acts_as_an_episode_loop(heading, support):
    torch.manual_seed(0)
    network = RecurrentQNetwork(9 if heading == "EPyMARL" else 4)
    namespace = {"np": np, "torch": torch, "pursuit_env": pursuit_env}
    namespace |= {"agent": network, "n_agents": 2, "n_actions": 3, "mappo": network}
    namespace |= {"recurrent_n": 1, "hidden_size": 8, "agent_names": support.AGENTS}
    exec(support.read_snippet(heading), namespace)
    actions = support.replay(namespace["policy"], Discrete(3), masks=support.MASKS)
    for world, agent in np.ndindex(6, 2):
        hidden, last_action = network.init_hidden(), np.zeros(3)
        for time, observation in enumerate(support.OBSERVATIONS[:, world, agent]):
            inputs = np.r_[observation, last_action, np.eye(2)[agent]][: network.cell.input_size]
            values, hidden = network(torch.tensor(inputs[None]).float(), hidden)
            expected = np.where(support.MASKS[time, world, agent], values.tolist(), -9).argmax()
            assert actions[time, world, agent] == expected
            last_action = np.eye(3)[expected]
    assert support.evaluate(namespace["policy"], env=support.MaskedEnv).verdict
    assert network.training


def test_weights_in_a_dict_bring_their_rules(root):
    team = dict.fromkeys(["predator_0", "predator_1", "predator_2"], "chaser")
    team["predator_0"] = root / "agents/ppo/weights/mappo-pincer.safetensors"
    options = {"metrics": [], "episodes": 1, "benefit_episodes": 20, "baselines": False}
    assert pursuit_lab.evaluate(team, max_cycles=500, **options).setup["env"]["catchers"] == 2

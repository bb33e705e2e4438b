"""An evaluation leaves the user's objects and random generators as it result them."""

import copy
import functools
import random

import gymnasium
import numpy as np
import pytest
import torch
import vmas

import pursuit_lab
from pursuit_env import Layout, per_agent

PREY = Layout.of().prey
SMALL = {"episodes": 1, "benefit_episodes": 20, "baselines": False}


class Agent(torch.nn.Module):
    """Reads the prey's offset only, through layers that behave differently in training mode."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Dropout())

    def forward(self, observations):
        offsets = observations[..., PREY]
        return self.layers(offsets.reshape(-1, 2)).reshape(offsets.shape)

    def act(self, observations):
        assert not self.training
        return self(torch.as_tensor(observations))


ADAPTERS = {
    "method": lambda agent: agent.act,
    "lambda": lambda agent: lambda observations: agent(torch.as_tensor(observations)),
    "partial": lambda agent: functools.partial(Agent.act, agent),
    "one per slot": lambda agent: [agent.act, "chaser", agent],
}


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_batch_norm_statistics_and_mode_are_unchanged(adapter):
    agent = Agent()
    expected = copy.deepcopy(agent.state_dict())
    evaluation = pursuit_lab.evaluate(ADAPTERS[adapter](agent), max_cycles=500, **SMALL)
    assert (evaluation.verdict, evaluation.strength.mean) == ("independent", 0)
    torch.testing.assert_close(agent.state_dict(), expected, rtol=0, atol=0)
    assert all(module.training for module in agent.modules())


@pytest.mark.parametrize("adapter", ["method", "lambda"])
def test_a_partner_in_gymnasium_is_not_trained(adapter):
    agent = Agent()
    env = gymnasium.make("Pursuit-v0", control="predator_0", team=ADAPTERS[adapter](agent))
    env.reset(seed=0)
    env.step(env.action_space.sample())
    assert agent.layers[0].num_batches_tracked == 0 and agent.training


class Recurrent:
    def __init__(self):
        self.hidden, self.rng, self.step_count = np.ones((7, 3, 2)), np.random.default_rng(1), 5

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self, mask):
        self.hidden = np.zeros((len(mask), 3, 2))

    def __call__(self, observations):
        self.step_count += 1
        self.hidden += observations[..., PREY] + self.rng.normal(size=self.hidden.shape)
        return self.hidden


@pytest.mark.parametrize(
    "run",
    [
        lambda policy: pursuit_lab.evaluate(policy, max_cycles=500, **SMALL),
        lambda policy: pursuit_lab.cross_play([policy, "chaser"], episodes=2),
    ],
)
def test_memory_and_generator_of_a_policy_are_restored(run):
    policy = Recurrent()
    hidden = policy.hidden
    run(policy)
    assert policy.hidden is hidden and (hidden == 1).all() and policy.step_count == 5
    assert policy.rng.random() == np.random.default_rng(1).random()


def test_captured_generator_is_restored_after_an_error_and_a_log_is_kept():
    rng, log = np.random.default_rng(1), []

    def raise_interrupt(observation, agent):
        log.append(rng.random())
        raise InterruptedError

    with pytest.raises(InterruptedError):
        pursuit_lab.evaluate(per_agent(raise_interrupt))
    assert log == [rng.random()]


def draw_from_global_generators():
    return random.random(), np.random.random(), torch.rand(1).item()  # noqa: NPY002


@pytest.mark.slow
def test_global_generators_and_vmas_generator_are_restored():
    def make_env(world_count=50):
        draw_from_global_generators()
        return vmas.make_env("simple_spread", world_count, max_steps=25)

    def draw_after(action):
        training_env = make_env(2)
        training_env.reset(seed=0)
        random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002
        action()
        return draw_from_global_generators(), training_env.reset()[0].tolist()

    expected = draw_after(lambda: None)
    assert draw_after(lambda: pursuit_lab.evaluate("random", env=make_env, **SMALL)) == expected

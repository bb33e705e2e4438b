"""A signalling game without positions, whose hand-worked values are known."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class SignalEnv(ParallelEnv):
    """Each step has a new goal of 3. An agent sees the goal of its teammate, and sends one of 3 words.

    An action is 3 × word + guess, and a right guess of one's own last goal earns 1. An observation is
    (the teammate's goal, the teammate's word, the time), in the given `form`. So of 5 steps, 4 can be
    guessed: a team that talks earns 4, and one that does not 4 / 3.
    """

    metadata = {"name": "signal"}  # noqa: RUF012
    possible_agents = ("ann", "bob")

    def __init__(self, form="flat", mask=None, leaves=False, keeps_words=False):
        self.form, self.mask, self.leaves, self.keeps_words = form, mask, leaves, keeps_words
        self.words = np.zeros(2, int)

    def action_space(self, agent):
        return Discrete(9)

    def observation_space(self, agent):
        return Box(0, 5, (3,))

    def format_observation(self, goal, word):
        values = np.array([goal, word, self.time], np.float32)
        if self.form == "dict":
            return {"goal": goal, "heard": {"word": values[1:2], "time": values[2:]}}
        return np.tile(values, (2, 2, 1)) if self.form == "grid" else values

    def get_outputs(self):
        self.goals = self.rng.integers(3, size=2)
        pairs = zip(self.goals[::-1], self.words[::-1])
        observations = {a: self.format_observation(*p) for a, p in zip(self.possible_agents, pairs)}
        info = {} if self.mask is None else {"action_mask": np.array(self.mask)}
        return observations, dict.fromkeys(self.agents, info)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        self.rng, self.last_goals = np.random.default_rng(seed), np.full(2, -1)
        self.words = self.words * self.keeps_words
        return self.get_outputs()

    def step(self, actions):
        assert self.mask is None or all(self.mask[action] for action in actions.values())
        rewards = {}
        for index, agent in enumerate(self.possible_agents):
            if agent in actions:
                self.words[index], guess = divmod(actions[agent], 3)
                rewards[agent] = float(guess == self.last_goals[index])
        self.last_goals, self.time = self.goals, self.time + 1
        observations, infos = self.get_outputs()
        is_done = {a: self.time == (3 if self.leaves and a == "bob" else 5) for a in self.agents}
        self.agents = [agent for agent in self.agents if not is_done[agent]]
        return observations, rewards, is_done, dict.fromkeys(is_done, False), infos


@pytest.fixture(scope="session")
def signal_env():
    return SignalEnv

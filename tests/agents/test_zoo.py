from types import SimpleNamespace

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import agents
import pursuit_env
from agents.maddpg import plugins
from agents.training.run import find_input_files
from agents.training.weights import Weights
from pursuit_env import Config
from pursuit_env.policies import resolver
from pursuit_lab.experiments.training import group_setting_names

CONFIG = Config.of("pursuit-v0")


@pytest.mark.parametrize("name", agents.names())
def test_agent_satisfies_the_policy_contract(name):
    env = pursuit_env.parallel_env(continuous_actions=False)
    policy = agents.make(name, env, seed=0)
    observations = np.random.default_rng(0).uniform(-1, 1, (2, 5, len(policy.agents), 12))
    observations[0, 0] = 0  # all agents at one position
    actions = policy(observations)
    assert actions.shape == (*observations.shape[:3], 2) and np.abs(actions).max() <= 1
    assert np.array_equal(agents.make(name, env, seed=0)(observations), actions)
    assert policy(observations[0, 0]).shape == actions.shape[2:]
    discrete_actions = policy.act(env.reset(seed=0)[0])
    assert list(discrete_actions) == list(policy.agents) and all(
        discrete_actions[agent] in env.action_space(agent) for agent in discrete_actions
    )
    with pytest.raises(ValueError, match="needs observations of shape"):
        policy(observations[..., :11])


def test_chaser_and_spring_match_a_worked_example():
    config = Config.of("pursuit-v0", n_predators=2, n_prey=2)
    observations = np.zeros((2, 14))
    observations[0, 4:10] = [1, 0, 0.9, 0.9, 0, 0.2]  # the teammate, a far prey, a near prey
    observations[1, :2] = [0.5, 0.3]  # the teammate is leaving at 0.5 m/s
    np.testing.assert_allclose(agents.make("chaser", config)(observations)[0], [0, 1])
    spring = agents.make("spring", config, stiffness=1, rest_length=0.5, damping=0.5)
    np.testing.assert_allclose(
        spring(observations)[0], [0.6, 0.8], atol=1e-6
    )  # a pull of 0.5 + 0.25


def test_evader_and_chaser_outperform_random_agents(compute_return):
    evader_return, random_return = (
        compute_return(CONFIG, "chaser", prey, 0) for prey in ("evader", "random")
    )
    assert random_return > 20 * evader_return
    assert random_return > 10 * compute_return(CONFIG, "random", "random", 0)


@pytest.mark.parametrize("name", plugins.list_pretrained_teams())
def test_pretrained_weights_store_their_command(name):
    command = Weights.load(plugins.get_pretrained_path(name)).header["command"]
    assert command.startswith("pursuit-collab train") and "--episodes 100000 --seed 0" in command


@pytest.mark.parametrize("name", ["maddpg", "mappo"])
def test_large_batch_uses_one_blas_thread(name, monkeypatch):
    team = agents.make(name, pursuit_env.parallel_env())
    sample, counts = team.sample_actions, set()

    def record_thread_counts(observations):
        counts.update(
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        )
        return sample(observations)

    monkeypatch.setattr(team, "sample_actions", record_thread_counts)
    with threadpool_limits(2, "blas"):
        team(np.zeros((200, 3, 12), np.float32))
    assert counts == {1}


def test_misspelled_names_suggest_the_closest_match():
    with pytest.raises(ValueError, match="Did you mean 'chaser'"):
        agents.make("chasr", CONFIG)
    with pytest.raises(TypeError, match="Did you mean 'stiffness'"):
        agents.make("spring", CONFIG, stifness=1)
    with pytest.raises(ValueError, match="Did you mean 'spring'"):
        agents.make("maddpg-prey", CONFIG, against="springs")


def test_plugin_annotations_may_be_unresolvable(monkeypatch):
    def factory(env: OnlyForTheTypeChecker, seed=None, speed=1.0):  # noqa: F821
        return lambda observations: np.full((*observations.shape[:-1], 2), speed)

    monkeypatch.setitem(
        resolver.get_plugins(), "typed", SimpleNamespace(dist=None, load=lambda: factory)
    )
    assert (resolver.as_policy("typed", CONFIG, speed=0.5)(np.zeros((3, 12))) == 0.5).all()
    assert group_setting_names("typed", "maddpg")["team_options"] == ["speed"]


@pytest.mark.slow
def test_installed_plugin_is_discovered_and_its_import_error_is_reported(python, root, tmp_path):
    site = tmp_path / "site"
    python("-m", "pip", "install", "--quiet", "--target", site, root / "examples" / "plugin")
    command = ["-m", "pursuit_lab", "evaluate", "ambusher", "--episodes", 1]
    command += ["--benefit-episodes", 20, "--set", "max_cycles=500"]
    assert "| ambusher" in python(*command, PYTHONPATH=str(site))
    (site / "ambusher.py").write_text("import left_out_dependency")
    assert "from pursuit-ambusher) is broken" in python(*command, status=1, PYTHONPATH=str(site))
    agent_list = python("-m", "pursuit_lab", "agents", PYTHONPATH=str(site))
    assert "left_out_dependency" in agent_list and "ignores its teammates" in agent_list


def test_weights_path_resolves_for_either_side_and_is_an_input_file():
    path = plugins.get_pretrained_path("maddpg")
    for side in ("predator", "prey"):
        policy = pursuit_env.as_policy(path, CONFIG, side, noise=0)
        assert (policy.side, policy.noise, find_input_files(policy)) == (side, 0, [path])
    with pytest.raises(TypeError, match="Did you mean 'noise'"):
        pursuit_env.as_policy(path, CONFIG, nois=0)


def test_colon_selects_an_opponent_only_for_plugins_that_take_one():
    prey = pursuit_env.as_policy("maddpg-prey:spring", CONFIG, "prey")
    assert prey.weights_path == plugins.get_pretrained_path("spring")
    assert resolver.is_import_path("spring:policy")


@pytest.mark.parametrize("base", [object, torch.nn.Module])
def test_restore_keeps_torch_modules_attached_to_their_optimizer(base):
    class RecurrentPolicy(base):
        def __init__(self):
            super().__init__()
            self.network = torch.nn.Linear(12, 2)
            self.optimizer = torch.optim.SGD(self.network.parameters())

        def reset(self, mask):
            self.step_count, self.network.hidden_state = 0, torch.zeros(2)

        def __call__(self, observations):
            self.step_count += 1
            self.network.hidden_state += self.network(torch.as_tensor(observations))[0, 0]
            return self.network.hidden_state.expand(1, 3, 2) / self.step_count**2

    function = RecurrentPolicy()
    network, optimizer = function.network, function.optimizer
    policy, observations = pursuit_env.as_policy(function, CONFIG), np.ones((3, 12))
    policy.start(1)
    policy(observations)
    saved, expected = policy.snapshot(), policy(observations)
    for _ in range(2):
        policy.restore(saved)
        np.testing.assert_array_equal(policy(observations), expected)
    assert function.network is network and function.optimizer is optimizer
    assert optimizer.param_groups[0]["params"][0] is network.weight

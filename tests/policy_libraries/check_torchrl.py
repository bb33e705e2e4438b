"""TorchRL's modules act as they do on a TensorDict."""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from support import (
    AGENTS,
    MASKS,
    OBSERVATIONS,
    MaskedEnv,
    assert_raises,
    evaluate,
    replay,
    run_checks,
)
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torch import nn
from torchrl.envs.utils import ExplorationType, set_exploration_type
from torchrl.modules import (
    GRUModule,
    LSTMModule,
    MaskedCategorical,
    MultiAgentMLP,
    ProbabilisticActor,
    QValueModule,
    TanhNormal,
)

import pursuit_env
import pursuit_lab

BOX = Box(-1, 1, (2,))


def create_group_module(output_size, out_key, centralized=False, agent_count=2, input_size=4):
    network = MultiAgentMLP(
        input_size,
        output_size,
        agent_count,
        centralized=centralized,
        share_params=False,
        num_cells=[8],
    )
    return TensorDictModule(network, [("agents", "observation")], [("agents", out_key)])


def create_recurrent_actor(rnn_class, input_size=4):
    rnn = rnn_class(input_size, 8, num_layers=2, in_key="observation", out_key="features")
    return TensorDictSequential(rnn, TensorDictModule(nn.Linear(8, 2), ["features"], ["action"]))


@torch.no_grad()
def run_group(actor):
    group = TensorDict({"observation": OBSERVATIONS, "action_mask": MASKS}, (4, 6, 2))
    with set_exploration_type(ExplorationType.DETERMINISTIC):
        return actor(TensorDict({"agents": group}, (4, 6)))["agents", "action"].numpy()


def check_probabilistic_actor():
    keys = [("agents", "loc"), ("agents", "scale")]
    extractor = TensorDictModule(NormalParamExtractor(), [("agents", "logits")], keys)
    module = TensorDictSequential(create_group_module(4, "logits"), extractor)
    actor = ProbabilisticActor(module, keys, [("agents", "action")], distribution_class=TanhNormal)
    for player in (actor, dict.fromkeys(AGENTS, actor)):
        np.testing.assert_allclose(replay(player, BOX), run_group(actor), atol=1e-5)
    with set_exploration_type(ExplorationType.RANDOM):
        assert not np.allclose(replay(actor, BOX), run_group(actor), atol=0.1)


def check_masks():
    keys = {"logits": ("agents", "logits"), "mask": ("agents", "action_mask")}
    module = create_group_module(3, "logits")
    actor = ProbabilisticActor(
        module, keys, [("agents", "action")], distribution_class=MaskedCategorical
    )
    for player in (actor, dict.fromkeys(AGENTS, actor)):
        np.testing.assert_equal(replay(player, Discrete(3), masks=MASKS), run_group(actor))
    assert evaluate(actor, env=MaskedEnv).verdict
    with assert_raises(ValueError, "there is no mask"):
        replay(actor, Discrete(3))


def check_one_hot_actions():
    module = TensorDictModule(linear := nn.Linear(4, 3), ["observation"], ["action_value"])
    actor = TensorDictSequential(module, QValueModule("one_hot"))
    expected = linear(torch.as_tensor(OBSERVATIONS)).argmax(-1).numpy()
    np.testing.assert_equal(replay(actor, Discrete(3)), expected)


def check_recurrent_actors():
    for rnn_class in (GRUModule, LSTMModule):
        actor, expected = create_recurrent_actor(rnn_class).double(), []
        data = TensorDict({"is_init": torch.ones(6, 2, 1, dtype=bool)}, (6, 2))
        for observations in torch.as_tensor(OBSERVATIONS).double():
            data = actor(data.set("observation", observations)).detach()
            expected.append(data["action"].clamp(-1, 1).numpy())
            data = data["next"].set("is_init", torch.zeros(6, 2, 1, dtype=bool))
        np.testing.assert_allclose(replay(actor, BOX), expected, atol=1e-6)


def check_centralized_actor_plays_only_its_whole_group():
    actor = create_group_module(2, "action", centralized=True)
    np.testing.assert_allclose(replay(actor, BOX), run_group(actor).clip(-1, 1), atol=1e-5)
    with assert_raises(ValueError, "cannot play agent_0 alone"):
        replay(dict.fromkeys(AGENTS, actor), BOX)


def check_unsupported_modules():
    for in_keys, out_key, message in [
        (["observation"], "logits", "must write the key 'action'"),
        (["observation", "state"], "action", "only an agent's observation"),
    ]:
        with assert_raises(ValueError, message):
            replay(TensorDictModule(nn.Linear(4, 2), in_keys, [out_key]), BOX)
    with assert_raises(ValueError, "n_agents=3"):
        replay(create_group_module(2, "action", agent_count=3), BOX)


def check_our_game():
    assert evaluate(create_group_module(2, "action", agent_count=3, input_size=12)).verdict
    actor = create_recurrent_actor(LSTMModule, 12)
    policy = pursuit_env.as_policy(actor, pursuit_env.parallel_env())
    observations = np.random.default_rng(0).normal(size=(2, 3, 12))
    first, second = policy(observations), policy(observations)
    policy.reset(), policy(observations), policy.reset(np.array([True, False]))
    np.testing.assert_allclose(policy(observations), [first[0], second[1]], atol=1e-6)
    assert not np.allclose(first, second) and all(module.training for module in actor.modules())


def check_environment_wrappers():
    from torchrl.envs import ObservationNorm, PettingZooWrapper, SerialEnv, TransformedEnv

    def make_batch():
        return SerialEnv(2, lambda: PettingZooWrapper(pursuit_env.parallel_env("pursuit-v0")))

    options = {"metrics": [], "benefit_episodes": 20, "max_cycles": 2, "baselines": False}
    assert pursuit_lab.evaluate("random", env=make_batch, **options).short_reward.n == 20
    transform = ObservationNorm(0.0, 2.0, in_keys=[("predator", "observation")])
    with assert_raises(TypeError, "ObservationNorm would be skipped"):
        pursuit_lab.evaluate("random", env=lambda: TransformedEnv(make_batch(), transform))


if __name__ == "__main__":
    torch.manual_seed(0)
    run_checks(globals())

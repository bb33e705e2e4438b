"""flax's networks act as under their own `apply`."""

from pathlib import Path

import flax
import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax.training.train_state import TrainState
from gymnasium.spaces import Box, Discrete
from jaxmarl.wrappers.baselines import save_params
from my_training import ActorCritic, RecurrentActor, RecurrentQNetwork
from support import (
    MASKS,
    OBSERVATIONS,
    MaskedEnv,
    assert_raises,
    evaluate,
    read_snippet,
    replay,
    run_advice,
    run_checks,
)

import pursuit_env

KEY, SPACE = jax.random.key(0), Discrete(3)
SEQUENCES, DONES = OBSERVATIONS.reshape(4, 12, 4), np.zeros((4, 12), bool)
HIDDEN = np.zeros((12, 8), np.float32)


def create_train_state(network, params):
    return TrainState.create(apply_fn=network.apply, params=params, tx=optax.adam(1e-3))


def check_feed_forward_networks():
    network = ActorCritic(3, scale=1e6)
    params = network.init(KEY, OBSERVATIONS)
    expected = network.apply(params, OBSERVATIONS, MASKS)[0].logits.argmax(-1)
    for tree in (params, params["params"]):
        for player in ((network, tree), create_train_state(network, tree)):
            np.testing.assert_array_equal(replay(player, SPACE, masks=MASKS), expected)
    grids = OBSERVATIONS.reshape(4, 6, 2, 2, 2)
    np.testing.assert_array_equal(replay((network, params), SPACE, grids, MASKS), expected)
    params = (network := nn.Dense(2)).init(KEY, OBSERVATIONS)
    actions = replay((network, params), Box(-99, 99, (2,)))
    np.testing.assert_allclose(actions, network.apply(params, OBSERVATIONS), atol=1e-5)


def check_recurrent_networks():
    for masks in (MASKS, None):
        inputs = (SEQUENCES, DONES, *([] if masks is None else [masks.reshape(4, 12, 3)]))
        params = (network := RecurrentActor(masks is not None)).init(KEY, HIDDEN, inputs)
        expected = network.apply(params, HIDDEN, inputs)[1].logits.argmax(-1).reshape(4, 6, 2)
        np.testing.assert_array_equal(replay((network, params), SPACE, masks=masks), expected)
    arguments = ((HIDDEN, HIDDEN), SEQUENCES, DONES)
    params = (network := RecurrentQNetwork()).init(KEY, *arguments)
    values = np.where(MASKS, network.apply(params, *arguments)[1].reshape(MASKS.shape), -np.inf)
    np.testing.assert_array_equal(replay((network, params), SPACE, masks=MASKS), values.argmax(-1))
    assert evaluate(create_train_state(network, params), env=MaskedEnv).name == "TrainState"


def check_sampling_is_paired():
    network = ActorCritic(3)
    params = jax.tree.map(np.zeros_like, network.init(KEY, OBSERVATIONS))
    actions = replay((network, params), SPACE)
    assert len(np.unique(actions)) == 3 and (actions[..., 0] != actions[..., 1]).any()

    def sample_actions(observations, action_mask, key):
        return jax.random.categorical(key, np.where(action_mask, 0, -np.inf))

    for player, name in (((network, params), "ActorCritic"), (sample_actions, "sample_actions")):
        evaluation = evaluate(player, env=MaskedEnv)
        assert (evaluation.benefit.mean, evaluation.benefit.sd, evaluation.name) == (0, 0, name)


def check_unsupported_networks():
    network = ActorCritic(3)
    with assert_raises(TypeError, r"Pass \(module, params\)"):
        replay(network, SPACE)
    with assert_raises(TypeError, r"observations of shape \(4,\).*apply\(params, obs\) raised"):
        replay((network, network.init(KEY, np.zeros(5))), SPACE)


def check_our_game():
    network, observations = (
        RecurrentActor(False, 5),
        np.random.default_rng(0).normal(size=(2, 3, 12)),
    )
    player = network, network.init(KEY, HIDDEN, (np.zeros((4, 12, 12)), DONES))
    policy = pursuit_env.as_policy(player, pursuit_env.parallel_env())
    first, second = policy(observations), policy(-observations)
    policy.reset(), policy(observations), policy.reset(np.array([True, False]))
    actions = policy(np.array([observations[0], -observations[1]]))
    np.testing.assert_array_equal(actions, [first[0], second[1]])
    assert evaluate(player).verdict


def check_advice_loads_checkpoints():
    params = (network := ActorCritic(3)).init(KEY, OBSERVATIONS)
    state, expected = create_train_state(network, params), replay((network, params), SPACE)
    save_params(params, "saved.safetensors")
    Path("state.msgpack").write_bytes(flax.serialization.to_bytes(state))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(Path("orbax").absolute(), params)
    with ocp.CheckpointManager(Path("managed").absolute()) as manager:
        manager.save(7, args=ocp.args.StandardSave(state))
    for path in ("saved.safetensors", "state.msgpack", "orbax", "managed", Path("managed/7")):
        np.testing.assert_array_equal(replay(run_advice(path, network=network), SPACE), expected)


def check_documented_snippet():
    save_params(ActorCritic(5).init(KEY, np.zeros(18)), "params.safetensors")
    exec(read_snippet("flax"), namespace := {})
    assert namespace["evaluation"].verdict in ("responsive", "collaborative", "counterproductive")


if __name__ == "__main__":
    run_checks(globals())

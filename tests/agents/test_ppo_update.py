import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

from agents.ppo.learner import Network
from agents.ppo.network import Architecture, initialize_weights
from agents.ppo.update import Batch, UpdateConfig, compute_advantages

STEPS, SEQUENCES, HIDDEN = 5, 40, 8


def compute_outputs(weights, inputs, episode_starts):
    hidden1, state, outputs = (
        torch.tanh(inputs @ weights["weight1"]),
        torch.zeros(SEQUENCES, HIDDEN),
        [],
    )
    for step, gates in enumerate(hidden1 @ weights["weight2"] + weights["bias2"]):
        if len(weights["loop"]):
            state = state * ~episode_starts[step, :, None]
            (r, z, n), (recurrent_r, recurrent_z, recurrent_n) = (
                gates.chunk(3, 1),
                (state @ weights["loop"]).chunk(3, 1),
            )
            candidate = torch.tanh(n + torch.sigmoid(r + recurrent_r) * recurrent_n)
            state = torch.lerp(candidate, state, torch.sigmoid(z + recurrent_z))
        else:
            state = torch.tanh(gates)
        outputs.append(state @ weights["weight3"].T + weights["bias3"])
    return torch.stack(outputs)


def compute_loss(weights, inputs, episode_starts, targets):
    outputs, (mask, target, old, *_) = (
        compute_outputs(weights, inputs, episode_starts),
        targets.unbind(-1),
    )
    if outputs.shape[-1] == 1:
        clipped = old + (outputs[..., 0] - old).clamp(-0.2, 0.2)
        return (
            mask * torch.maximum((outputs[..., 0] - target) ** 2, (clipped - target) ** 2)
        ).mean() / 2
    if outputs.shape[-1] == 2:
        distribution = Normal(outputs, weights["log_sd"].exp())
        log_prob = distribution.log_prob(targets[..., 3:]).sum(-1) + np.log(2 * np.pi)
        entropy = distribution.entropy().sum(-1)
    else:
        distribution = Categorical(logits=outputs)
        log_prob, entropy = distribution.log_prob(targets[..., 3]), distribution.entropy()
    ratio = log_prob.exp() / old
    surrogate = torch.minimum(ratio * target, ratio.clamp(0.8, 1.2) * target)
    return -(mask * (surrogate + 0.3 * entropy)).mean()


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 2, 5], ids=["critic", "continuous", "discrete"])
def test_update_matches_autograd_and_torch_adam(n_outputs, recurrent):
    rng, architecture = np.random.default_rng(0), Architecture(6, HIDDEN, n_outputs, recurrent)
    arrays = {
        name: (array + rng.normal(0, 0.3, array.shape)).astype("f")
        for name, array in initialize_weights(architecture, 0.8, rng).items()
    }
    inputs, episode_starts = (
        rng.normal(size=(STEPS, SEQUENCES, 6)).astype("f"),
        rng.random((STEPS, SEQUENCES)) < 0.2,
    )
    targets, episode_starts[0] = rng.normal(size=(STEPS, SEQUENCES, 5)).astype("f"), True
    targets[..., 0] = rng.random((STEPS, SEQUENCES)) < 0.8
    targets[..., 2] = np.exp(targets[..., 2] / 3 - 1.5)
    if n_outputs == 5:
        targets[..., 3] = rng.integers(5, size=(STEPS, SEQUENCES))
    network, batch = Network(architecture, arrays), Batch(inputs, episode_starts, targets)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}
    tensors, adam = (
        list(map(torch.tensor, batch)),
        torch.optim.Adam(weights.values(), 0.01, eps=1e-5),
    )
    if n_outputs == 1:
        expected = compute_outputs(weights, *tensors[:2])[..., 0].detach()
        np.testing.assert_allclose(network.predict_values(batch), expected, atol=1e-4)
    for _ in range(3):
        adam.zero_grad()
        compute_loss(weights, *tensors).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 0.1)
        adam.step()
    network.update(batch, np.ones((3, 1), np.uint64), UpdateConfig(1, 0, 0.01, 0.1, 0.2, 0.3))
    for name, array in network.layers._asdict().items():
        np.testing.assert_allclose(array, weights[name].detach(), atol=1e-4, err_msg=name)
    moments = np.concatenate(
        [adam.state[weight]["exp_avg"].ravel() for weight in weights.values() if weight.numel()]
    )
    np.testing.assert_allclose(network.state[1], moments, atol=2e-6)


def test_advantages_match_a_worked_example():
    # An episode ends with the second step, and the third is truncated at a value of 4.
    rewards, values = np.array([[1.0], [2], [3]]), np.array([[1.0], [1], [2], [4]])
    episode_starts, actual = np.array([[True], [False], [True], [False]]), np.empty((3, 1))
    compute_advantages(rewards, values, episode_starts, 0.5, 0.5, actual)
    assert actual.ravel().tolist() == [(1 + 0.5 - 1) + 0.25 * 1, 2 - 1, 3 + 2 - 2]

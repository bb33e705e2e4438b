"""JaxMARL's MPE: each of two agents knows which landmark the other must reach."""

from typing import Any

import numpy as np

from teams.common import Task, compute_force, encode_discrete_move, select_rows

VELOCITY, LANDMARKS, TEAMMATE_GOAL, MESSAGE = slice(0, 2), slice(2, 8), slice(8, 11), slice(11, 14)


def make_env() -> Any:
    import jaxmarl

    return jaxmarl.make("MPE_simple_reference_v3")


def encode_action(observations: np.ndarray, offsets: np.ndarray, symbols: np.ndarray) -> np.ndarray:
    """Return the action that moves by `offsets` and sends `symbols`."""
    return 5 * symbols + encode_discrete_move(compute_force(offsets, observations[:, VELOCITY]))


def find_named_landmark(observations: np.ndarray) -> np.ndarray:
    landmarks = observations[:, LANDMARKS].reshape(-1, 3, 2)
    return select_rows(landmarks, observations[:, MESSAGE].argmax(axis=1))


def exchange_goals(observations: np.ndarray) -> np.ndarray:
    symbols = observations[:, TEAMMATE_GOAL].argmax(axis=1)
    return encode_action(observations, find_named_landmark(observations), symbols)


def move_to_centroid(observations: np.ndarray) -> np.ndarray:
    offsets = observations[:, LANDMARKS].reshape(-1, 3, 2).mean(axis=1)
    return encode_action(observations, offsets, observations[:, TEAMMATE_GOAL].argmax(axis=1))


TASK = Task("`MPE_simple_reference_v3`", make_env, 100)
COORDINATED = dict.fromkeys(["agent_0", "agent_1"], exchange_goals)
BLIND = dict.fromkeys(COORDINATED, move_to_centroid)

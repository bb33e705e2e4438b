"""MPE2: the speaker knows which landmark the listener must reach."""

from typing import Any

import numpy as np

from teams.common import Task, compute_force, encode_discrete_move, select_rows

VELOCITY, LANDMARKS, MESSAGE = slice(0, 2), slice(2, 8), slice(8, 11)  # of the listener


def make_env() -> Any:
    from mpe2 import simple_speaker_listener_v4

    return simple_speaker_listener_v4.parallel_env()


def send_goal(observations: np.ndarray) -> np.ndarray:
    return observations.argmax(axis=1)


def follow_message(observations: np.ndarray) -> np.ndarray:
    landmarks = observations[:, LANDMARKS].reshape(-1, 3, 2)
    offsets = select_rows(landmarks, observations[:, MESSAGE].argmax(axis=1))
    return encode_discrete_move(compute_force(offsets, observations[:, VELOCITY]))


def move_to_centroid(observations: np.ndarray) -> np.ndarray:
    """Without the message, the landmarks' centroid minimises the expected squared distance."""
    offsets = observations[:, LANDMARKS].reshape(-1, 3, 2).mean(axis=1)
    return encode_discrete_move(compute_force(offsets, observations[:, VELOCITY]))


TASK = Task("`simple_speaker_listener_v4`", make_env, 60)
COORDINATED = {"speaker_0": send_goal, "listener_0": follow_message}
BLIND = {"speaker_0": send_goal, "listener_0": move_to_centroid}

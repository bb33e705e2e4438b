"""Counterfactual teammates that act by the team's own policy, in a second simulation.

Each one moves beside the real viewer and the real prey, so its path is as continuous as a real one.
It starts where that teammate started in the other episode in which viewer and prey moved most alike.
Without that match the prey seems to flee from nothing, and the benefit measures confusion too.
"""

from typing import cast

import numpy as np

from pursuit_lab.evaluation.backends.protocol import (
    POSITION,
    ForkableEnv,
    Override,
    TimeStep,
    VectorMultiAgentEnv,
)
from pursuit_lab.evaluation.interventions.base import Intervention

_MATCHED_STEPS = [0, 3, 6, 10, 15, 20]  # at which the prey's position is compared
_CANDIDATE_COUNT = 8  # best matches, of which the first that overlaps no real body is taken


def find_matched_starts(env: ForkableEnv, states: np.ndarray) -> np.ndarray:
    """Return, for each viewer and episode, the start of the most similar other episode.

    Args:
        states: Real episodes, shape (n_steps + 1, n_episodes, n_bodies, 2, n_axes).

    Returns:
        Shape (n_team, n_episodes, n_bodies, 2, n_axes).
    """
    from scipy.spatial import KDTree

    roles, team = env.spec.cast, env.spec.team_indices
    episode_count, body_count = states.shape[1:3]
    positions, starts = states[0, :, :, 0], []
    prey_paths = states[_MATCHED_STEPS][:, :, roles.indices(roles.prey), 0].swapaxes(0, 1)
    for viewer in team:
        teammates = [agent for agent in team if agent != viewer]
        real = [body for body in range(body_count) if body not in teammates]
        context = positions[:, [viewer, *range(len(roles.agents), body_count)]]
        keys = np.hstack([part.reshape(episode_count, -1) for part in (prey_paths, context)])
        nearest = KDTree(keys).query(keys, min(_CANDIDATE_COUNT + 1, episode_count))[1][:, 1:]
        offsets = positions[nearest][:, :, teammates, None] - positions[:, None, None, real]
        contact_distances = env.radii[teammates, None] + env.radii[real]
        is_clear = (np.linalg.norm(offsets, axis=-1) >= contact_distances).all(axis=(2, 3))
        starts.append(states[0, nearest[np.arange(episode_count), is_clear.argmax(axis=1)]])
    return np.array(starts)


class SimulatedTeammates(Intervention):
    """Each viewer has a view of its own, and all other agents share the real one.

    Args:
        starts: From `find_matched_starts`.
        is_hidden: [viewer, source]: whether the viewer sees a counterfactual source.
    """

    def __init__(self, starts: np.ndarray, is_hidden: np.ndarray) -> None:
        is_viewer = is_hidden.any(axis=1)
        super().__init__((is_viewer.cumsum() - is_viewer.all()) * is_viewer)
        self._starts, self._is_hidden = starts[is_viewer], is_hidden[is_viewer, None, :, None, None]

    def reset(self, env: VectorMultiAgentEnv, episodes: range) -> None:
        self._states = self._starts[:, episodes.start : episodes.stop]
        self._fork = cast(ForkableEnv, env).fork(len(self._starts) * len(episodes))
        self._team = env.spec.team_indices

    def get_overrides(self, timestep: TimeStep) -> list[Override]:
        simulated, team = self._states[:, :, self._team], self._team
        states = np.repeat(timestep.states[None], len(simulated), axis=0)
        states[:, :, team] = np.where(self._is_hidden, simulated, states[:, :, team])
        self._fork.set_states(states)
        real_views: list[Override] = [None] * (self.view_count - len(simulated))
        return real_views + [{POSITION: s} for s in np.where(self._is_hidden, simulated, np.nan)]

    def on_step(self, view_actions: np.ndarray, opponent_actions: np.ndarray) -> None:
        count = len(self._starts)
        actions = np.concatenate(view_actions[-count:])
        timestep = self._fork.step(actions, np.tile(opponent_actions, (count, 1, 1)))
        self._states = timestep.states.reshape(self._states.shape)

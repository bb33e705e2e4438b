"""Cross mapping within one block: a long episode, or several pooled short ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from _pursuit import pendulum
from _pursuit.protocols import NO_AGENT
from _pursuit.streams import create_root_key, hash_to_seed, spawn_keys
from _pursuit.threads import map_parallel
from collab_wrappers.crossmap.embedding import Timeline, mark_complete_rows, standardize_columns
from collab_wrappers.crossmap.manifold import Manifold
from collab_wrappers.crossmap.skill import Columns
from collab_wrappers.recording.trajectory import Trajectory
from collab_wrappers.scoring.statistic import STATE_FUNCTIONS, Statistic

MIN_STATES = 50  # per teammate; also the smallest library size of a curve
STATE_BYPASS_REASON = (
    "state() was read during the episode, and cannot show the pendulum because it is not the agents' "
    "observations concatenated. If only a critic needs it, call env.unwrapped.state(). If the policy "
    "acts on it, pass pendulum_mode='paper'"
)
_MAX_NULL_VALUES = 2**25  # Longer blocks process their surrogate pendulums in batches.


class UnmeasurableError(ValueError):
    """A block cannot be scored. The message becomes the result's `reason`."""


def compute_prey_offsets(positions: np.ndarray, prey: np.ndarray) -> np.ndarray:
    """Return offsets (n, n_axes) from `positions` to the nearest of `prey` (n, n_prey, n_axes).

    Without prey, the offsets point to the origin.
    """
    if prey.shape[1] <= 1:
        return prey.sum(axis=1) - positions
    offsets = prey - positions[:, None]
    distances = np.nan_to_num((offsets**2).sum(axis=2), nan=np.inf)
    return offsets[np.arange(len(positions)), distances.argmin(axis=1)]


def compute_viewer_mask(slots: np.ndarray, viewers: np.ndarray, agent: int) -> np.ndarray:
    """Return a mask of the entries of `slots` and `viewers` in which `agent` observes the probe."""
    return (slots != agent) & ((viewers == NO_AGENT) | (viewers == agent))


class Block:
    """Each teammate's manifold, and the skill with which it recovers the probe or its teammates.

    Raises:
        UnmeasurableError: The data is not finite, or no teammate moves and has enough states.
    """

    def __init__(self, episodes: Sequence[Trajectory], statistic: Statistic) -> None:
        self.episodes, self.statistic, self.cast = episodes, statistic, episodes[0].cast
        is_probed, team = episodes[0].probe is not None, self.cast.team
        self.timeline = Timeline([len(episode.positions) for episode in episodes])
        positions = np.concatenate([episode.positions for episode in episodes])
        source = np.concatenate([e.pendulum if is_probed else e.positions[0] for e in episodes])
        # From the step at which `state()` bypasses the probe, the recorded pendulum is NaN.
        if is_probed and np.isnan(source[np.cumsum(self.timeline.lengths) - 1]).any():
            raise UnmeasurableError(STATE_BYPASS_REASON)
        if np.isinf(positions).any():
            raise UnmeasurableError("a position is infinite")
        if is_probed and not (np.abs(source) < 1e9).all():
            raise UnmeasurableError("the pendulum's path is not finite")
        # Two lengths are normal, because a recording also holds the unfinished episodes.
        if is_probed and not self.cast.isolated and len({e.n_steps for e in episodes}) > 2:
            raise UnmeasurableError("episodes end early, which a non-isolated probe may cause")
        # Scaling by a power of two is exact, and keeps squares within range in any unit.
        self.positions = np.ldexp(positions, -np.frexp(np.fmax.reduce(np.abs(positions), None))[1])
        indices = {name: index for index, name in enumerate(team)} | {None: NO_AGENT}
        roles = np.array([(indices[e.probe], indices[e.viewer]) for e in episodes])
        self._slots, self._viewers = roles.repeat(self.timeline.lengths, axis=0).T
        self._targets: dict[int, tuple[Manifold, np.ndarray]] = {}  # with the steps of its states
        reason = "the team has no teammate to measure"
        for target in range(len(team)) if len(team) > 1 else ():
            if (is_viewer := compute_viewer_mask(self._slots, self._viewers, target)).any():
                try:
                    self._targets[target] = self._build_manifold(team[target], is_viewer)
                except UnmeasurableError as error:
                    reason = str(error)
        if not self._targets:
            raise UnmeasurableError(reason)
        self.max_library_size = max(len(manifold) for manifold, _ in self._targets.values())
        self.seed = hash_to_seed(source)

    def _build_manifold(self, name: str, is_viewer: np.ndarray) -> tuple[Manifold, np.ndarray]:
        """Return a teammate's manifold and its steps, from those in which it observed the probe."""
        statistic, timeline = self.statistic, self.timeline
        positions = self.positions[:, self.cast.agents.index(name)].copy()
        positions[~is_viewer] = np.nan
        prey = self.positions[:, self.cast.indices(self.cast.prey)]
        offsets = compute_prey_offsets(positions, prey)
        states = STATE_FUNCTIONS[statistic.state](positions, offsets, timeline)
        steps = np.flatnonzero(mark_complete_rows(states) & (timeline.time >= statistic.lag))
        is_single_episode = np.unique(timeline.start_by_step[steps]).size == 1
        exclusion = statistic.exclusion if is_single_episode else len(positions)
        excluded = timeline.compute_exclusion_ranges(steps, exclusion)
        manifold = Manifold(standardize_columns(states[steps]), excluded, statistic.neighbours)
        if len(steps) < MIN_STATES or manifold.min_candidate_count < statistic.neighbours:
            raise UnmeasurableError(f"too short: {name} has only {len(steps)} usable states")
        if not np.ptp(positions[steps], axis=0).any():
            raise UnmeasurableError(f"constant: {name} never moves, and no teammate is measurable")
        return manifold, steps

    def compute_probe_skills(
        self, sizes: Sequence[int], samples: int, surrogates: int, labels: np.ndarray | None = None
    ) -> tuple[list[tuple[int, int]], np.ndarray, np.ndarray]:
        """Recover the pendulum, and `surrogates` redrawn ones, from each teammate's states.

        Args:
            sizes: Library sizes. `samples` libraries of each size are averaged.
            labels: Each step's group, which gets its own skill. By default, the probe's slot.

        Returns:
            The measured (group, teammate) pairs; each pair's fraction of the states; and skills of
            shape (n_pairs, n_sizes, 1 + surrogates), with the real pendulum first.
        """
        groups = {}
        for target, (_, steps) in self._targets.items():
            keys = (self._slots if labels is None else labels)[steps]
            groups[target] = {int(key): np.flatnonzero(keys == key) for key in np.unique(keys)}
        batches = []
        for tips in self._iter_pendulum_batches(surrogates):
            skills = []
            for target, (manifold, steps) in self._targets.items():
                columns = Columns.from_matrix(tips, steps - self.statistic.lag)
                rows = list(groups[target].values())
                curve = manifold.compute_skill_curve(columns, sizes, samples, self.seed, rows)
                skills.append(curve.reshape(*curve.shape[:2], 2, -1).mean(axis=2).swapaxes(0, 1))
            batches.append(np.concatenate(skills))
        pairs = [(label, target) for target, group in groups.items() for label in group]
        counts = np.array([len(groups[target][label]) for label, target in pairs])
        return pairs, counts / counts.sum(), np.concatenate(batches, axis=2)

    def _iter_pendulum_batches(self, surrogates: int) -> Iterator[np.ndarray]:
        """Yield the real tip positions, then redrawn ones, with shape (n_steps, 2, batch_size)."""
        step_count, timeline = len(self.positions), self.timeline
        real_tips = np.concatenate([episode.pendulum for episode in self.episodes])
        if not surrogates:
            yield real_tips[..., None].astype(np.float32)
            return
        surrogate_keys = spawn_keys(create_root_key(self.seed), 0, 1 + surrogates).ravel()
        keys = spawn_keys(surrogate_keys, 0, len(self.episodes))
        batch_size = max(8, _MAX_NULL_VALUES // (2 * step_count))
        for batch_start in range(0, 1 + surrogates, batch_size):
            batch_keys = keys[:, batch_start : batch_start + batch_size]
            tips = np.empty((step_count, 2, batch_keys.shape[1]), np.float32)
            for row, start, length in zip(batch_keys, timeline.starts, timeline.lengths):
                pendulum.integrate_poses(pendulum.sample_phases(row), tips[start : start + length])
            if batch_start == 0:
                tips[..., 0] = real_tips
            yield tips

    def compute_motion_skills(self, sizes: Sequence[int], samples: int) -> np.ndarray:
        """Recover each teammate's position from each other's states: (n_sizes, source, target)."""
        team = self.positions[:, self.cast.indices(self.cast.team)]
        causes = standardize_columns(team.reshape(len(team), -1))
        has_gaps = not mark_complete_rows(causes).all()
        skills = np.full((len(sizes), team.shape[1], team.shape[1]), np.nan)

        def fill_column(target: int) -> None:
            manifold, steps = self._targets[target]
            columns = Columns.from_matrix(causes, steps - self.statistic.lag, has_gaps)
            curve = manifold.compute_skill_curve(columns, sizes, samples, self.seed)
            skills[:, :, target] = curve.reshape(len(sizes), *team.shape[1:]).mean(axis=2)
            skills[:, target, target] = np.nan

        map_parallel(fill_column, list(self._targets))
        return skills

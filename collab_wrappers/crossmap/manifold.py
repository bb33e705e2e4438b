"""Cross-map skill on a set of embedded states, with the full library or random subsets of it."""

import itertools
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from _pursuit.kernels import compile_kernel
from _pursuit.streams import create_root_key, shuffle_prefix, spawn_keys
from _pursuit.threads import map_parallel
from collab_wrappers.crossmap import neighbours as knn
from collab_wrappers.crossmap.skill import Columns, compute_skills

_NEIGHBOURS_PER_THREAD = 2_500  # With fewer, waking a thread costs more than it saves.
_MAX_RANKED = 96  # neighbours per state; must fit in a byte


class Manifold:
    """Embedded states in time order, with a cached neighbour search.

    Args:
        states: Standardised, finite states, shape (n, n_axes).
        exclusion_ranges: Per state, the rows that cannot be its neighbours, itself included.
        n_neighbours: The number of neighbours per estimate.
    """

    def __init__(self, states: np.ndarray, exclusion_ranges: np.ndarray, n_neighbours: int) -> None:
        self.states, self.rows = np.ascontiguousarray(states), np.arange(len(states))
        self.n_neighbours, self._exclusions = n_neighbours, exclusion_ranges

    def __len__(self) -> int:
        return len(self.states)

    @property
    def min_candidate_count(self) -> int:
        """The smallest number of admissible neighbours that any state has."""
        return len(self) - int((self._exclusions[:, 1] - self._exclusions[:, 0]).max(initial=0))

    @cached_property
    def _tree(self) -> knn.KDTree:
        return knn.build_kdtree(self.states, self.rows)

    def _find_neighbours(self, count: int) -> np.ndarray:
        tree, out = self._tree, np.empty((count, len(self)), np.int64)
        chunk_count = min(len(self) * count // _NEIGHBOURS_PER_THREAD + 1, 8)
        bounds = [len(self) * index // chunk_count for index in range(chunk_count + 1)]
        chunks = [self.rows[low:high] for low, high in itertools.pairwise(bounds)]
        query_rows = partial(knn.query_kdtree, tree, self.states, self._exclusions)
        map_parallel(lambda rows: query_rows(rows, out), chunks)
        return out

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return self._find_neighbours(self.n_neighbours)

    @cached_property
    def _weight_table(self) -> tuple[np.ndarray, np.ndarray]:
        return knn.compute_weights(self._neighbours)

    def compute_skills(self, columns: Columns, queries: np.ndarray | None = None) -> np.ndarray:
        """Return the full-library skill of `columns`, over the rows `queries` (default: all)."""
        queries = self.rows if queries is None else queries
        return compute_skills(columns, *self._weight_table, queries)

    def compute_subset_skills(self, columns: Columns, mask: np.ndarray) -> np.ndarray:
        """Return the skills on the states in `mask`, requerying only those that lose a neighbour."""
        neighbours = self._neighbours.copy()
        tree = knn.filter_kdtree(self._tree, mask.view("u1"), 1)
        stale_rows = np.flatnonzero(mask & ~mask[self._weight_table[0]].all(axis=0))
        knn.query_kdtree(tree, self.states, self._exclusions, stale_rows, neighbours)
        return compute_skills(columns, *knn.compute_weights(neighbours), np.flatnonzero(mask))

    def compute_skill_curve(
        self,
        columns: Columns,
        sizes: Sequence[int] | np.ndarray,
        samples: int,
        seed: int,
        groups: Sequence[np.ndarray] | None = None,
    ) -> np.ndarray:
        """Average the skill over `samples` libraries of each of `sizes`, drawn without replacement.

        The libraries of one sample are nested. Dense ones are filtered from one ranking of each
        state's nearest neighbours in the full library; sparse ones get a tree of their own.

        Returns:
            Shape (n_sizes, width), or (n_sizes, n_groups, width) given `groups` of query rows.
        """
        queries = [self.rows] if groups is None else list(groups)
        curve = np.empty((len(sizes), len(queries), columns.width))
        if partial_sizes := sorted({int(size) for size in sizes if size < len(self)}):
            means = self._sample_skills(columns, np.array(partial_sizes), samples, seed, queries)
        for index, size in enumerate(sizes):
            if size >= len(self):
                curve[index] = [self.compute_skills(columns, group) for group in queries]
            else:
                curve[index] = means[partial_sizes.index(size)]
        return curve[:, 0] if groups is None else curve

    def _sample_skills(
        self, columns: Columns, sizes: np.ndarray, samples: int, seed: int, groups: list[np.ndarray]
    ) -> np.ndarray:
        k, n = self.n_neighbours, len(self)
        expected_depths = k * n / sizes  # the rank of a library's k-th neighbour
        safe_depths = expected_depths * (1 + 1.5 / k**0.5)  # sufficient for 90% of the states
        is_dense = (safe_depths <= min(_MAX_RANKED, 16 * samples)) & (sizes >= sizes[-255:][0])
        max_depth = int(safe_depths[is_dense].max(initial=0))
        depths = np.minimum(expected_depths * (1 + 5 / k**0.5), max_depth).astype(int) * is_dense
        ranked = self._find_neighbours(max_depth) if max_depth else np.empty((0, n), np.int64)
        if max_depth:
            self.__dict__.setdefault("_weight_table", knn.compute_weights(ranked[:k]))
        bounds, queries = np.cumsum([0, *map(len, groups)]), np.concatenate(groups)
        library = self._tree, self.states, self._exclusions, ranked, k
        sparse_indices = np.flatnonzero(depths == 0).tolist()

        def compute_sample(key: np.ndarray) -> np.ndarray:
            order, skills = self.rows.copy(), np.empty((len(sizes), len(groups), columns.width))
            shuffle_prefix(key, order, sizes[-1])
            if max_depth:
                _fill_dense_skills(*library, order, sizes, depths, columns, queries, bounds, skills)
            for index in sparse_indices:
                neighbours = np.empty((k, n), np.int64)
                tree = knn.build_kdtree(self.states, order[: sizes[index]])
                knn.query_kdtree(tree, self.states, self._exclusions, self.rows, neighbours)
                weight_table = knn.compute_weights(neighbours)
                skills[index] = [compute_skills(columns, *weight_table, group) for group in groups]
            return skills

        keys = list(spawn_keys(create_root_key(seed), 0, samples))
        return np.mean(map_parallel(compute_sample, keys), axis=0)


@compile_kernel
def _filter_ranking(
    ranked: np.ndarray, levels: np.ndarray, min_level: int, out: np.ndarray, unresolved: np.ndarray
) -> int:
    """Fill `out` with each state's first neighbours in `ranked` whose level is at least `min_level`.

    Return the number of states that have too few, and list those in `unresolved`. Counting in
    bytes, for all states at once, leaves no branch to mispredict.
    """
    (k, n), threshold = out.shape, np.uint8(min_level)
    counts, ranks = np.zeros(n, np.uint8), np.zeros((k, n), np.uint8)
    for depth in range(len(ranked)):
        for query in range(n):
            counts[query] += np.uint8(levels[depth, query] >= threshold)
        for j in range(k):
            predecessor_count = np.uint8(j)
            for query in range(n):
                ranks[j, query] += np.uint8(counts[query] <= predecessor_count)
    unresolved_count, max_rank = 0, np.uint64(len(ranked) - 1)
    for query in range(n):
        unresolved[unresolved_count] = query
        unresolved_count += counts[query] < k
    for j in range(k):
        for query in range(n):
            out[j, query] = ranked[min(np.uint64(ranks[j, query]), max_rank), query]
    return unresolved_count


@compile_kernel
def _fill_dense_skills(
    tree: knn.KDTree,
    states: np.ndarray,
    exclusions: np.ndarray,
    ranked: np.ndarray,
    k: int,
    order: np.ndarray,
    sizes: np.ndarray,
    depths: np.ndarray,
    columns: Columns,
    queries: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (n_sizes, n_groups, width) for the libraries whose entry of `depths` is not 0.

    Library i is `order[:sizes[i]]`, and `sizes` ascend. A state's level is the number of libraries
    that contain it. Group g of the queries is `queries[bounds[g]:bounds[g + 1]]`.
    """
    n, size_index = len(states), 0
    state_levels = np.zeros(n, np.uint8)
    for i in range(sizes[-1]):
        size_index += i >= sizes[size_index]
        state_levels[order[i]] = min(sizes.size - size_index, 255)
    levels = np.empty(ranked.shape, np.uint8)
    for depth in range(len(ranked)):
        for query in range(n):
            levels[depth, query] = state_levels[np.uint32(knn.unpack_row(ranked[depth, query]))]
    neighbours, unresolved = np.empty((k, n), np.int64), np.empty(n, np.int64)
    for index in range(sizes.size):
        if not depths[index]:
            continue
        min_level = sizes.size - index
        count = _filter_ranking(ranked[: depths[index]], levels, min_level, neighbours, unresolved)
        if count:
            library_tree = knn.filter_kdtree(tree, state_levels, min_level)
            knn.query_kdtree(library_tree, states, exclusions, unresolved[:count], neighbours)
        rows, weights = knn.compute_weights(neighbours)
        for g in range(bounds.size - 1):
            skills = compute_skills(columns, rows, weights, queries[bounds[g] : bounds[g + 1]])
            for c in range(columns.width):
                out[index, g, c] = skills[c]

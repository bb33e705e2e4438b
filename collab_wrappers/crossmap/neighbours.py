"""Exact nearest neighbours by k-d tree, excluding neighbours that are close in time.

A neighbour is packed into one integer: its squared distance as a float32 in the upper half, its
row in the lower. Sorting those integers is the tie rule: distances that agree to float32
precision are equal, whatever rounding a change of units caused, and the earlier state wins.
"""

import math

import numpy as np

from _pursuit.kernels import compile_inline, compile_kernel

NO_NEIGHBOUR = 0x7F800000 << 32  # at infinite distance
_ZERO_TOLERANCE = 1e-20  # squared distance between standardised states that differ by rounding only
_LEAF_SIZE = 32
_MAX_INSERTED = 12  # neighbours; more are merged a leaf at a time

type KDTree = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@compile_inline
def _pack_neighbour(squared_distance: float, row: int) -> int:
    rounded = np.float32(squared_distance if squared_distance > _ZERO_TOLERANCE else 0.0)
    return (np.int64(rounded.view(np.int32)) << 32) | row  # type: ignore[return-value]


@compile_inline
def _unpack_distance(packed: int) -> float:
    """Return the squared distance."""
    return float(np.int32(packed >> 32).view(np.float32))


@compile_inline
def unpack_row(packed: int) -> int:
    """Return the row of a `packed` neighbour."""
    return packed & 0xFFFFFFFF


@compile_inline
def _split_at_median(states: np.ndarray, axis: int, rows: np.ndarray, low: int, high: int) -> None:
    """Reorder `rows[low:high]` so that its first half is the lower along `axis` (quickselect)."""
    middle, high = (low + high) // 2, high - 1
    while low < high:
        pivot, left, right = states[rows[middle], axis], low, high
        while left <= right:
            while states[rows[left], axis] < pivot:
                left += 1
            while states[rows[right], axis] > pivot:
                right -= 1
            if left <= right:
                rows[left], rows[right] = rows[right], rows[left]
                left, right = left + 1, right - 1
        if right < middle:
            low = left
        if middle < left:
            high = right


@compile_kernel
def build_kdtree(states: np.ndarray, library: np.ndarray) -> KDTree:
    """Build a balanced tree on the rows `library` of `states`; node n has children 2n, 2n + 1.

    Returns:
        Each node's bounding box and its first and last row, then each leaf's coordinates and rows.
    """
    n_axes, n_leaves = states.shape[1], 1
    while n_leaves * _LEAF_SIZE < library.size:
        n_leaves *= 2
    rows = library.copy()
    boxes = np.empty((2 * n_leaves, n_axes, 2))
    spans = np.empty((2 * n_leaves, 2), np.int64)
    slices = np.empty((2 * n_leaves, 2), np.int64)  # each node's part of `rows`
    leaves = np.empty((n_leaves, n_axes, _LEAF_SIZE))
    leaf_rows = np.empty((n_leaves, _LEAF_SIZE + 1), np.int64)  # The last entry is the row count.
    slices[1, 0], slices[1, 1] = 0, rows.size
    for node in range(1, 2 * n_leaves):
        low, high = slices[node, 0], slices[node, 1]
        first, last, widest_axis, width = len(states), -1, np.int64(0), -1.0
        for i in range(low, high):
            first, last = min(first, rows[i]), max(last, rows[i])
        spans[node, 0], spans[node, 1] = first, last
        for axis in range(n_axes):
            lower, upper = math.inf, -math.inf
            for i in range(low, high):
                lower, upper = min(lower, states[rows[i], axis]), max(upper, states[rows[i], axis])
            boxes[node, axis, 0], boxes[node, axis, 1] = lower, upper
            if upper - lower > width:
                widest_axis, width = np.int64(axis), upper - lower
        if node < n_leaves:
            _split_at_median(states, widest_axis, rows, low, high)
            slices[2 * node, 0], slices[2 * node, 1] = low, (low + high) // 2
            slices[2 * node + 1, 0], slices[2 * node + 1, 1] = (low + high) // 2, high
            continue
        leaf = node - n_leaves
        leaf_rows[leaf, _LEAF_SIZE] = high - low
        for i in range(_LEAF_SIZE):
            leaf_rows[leaf, i] = row = rows[low + i] if low + i < high else 0
            for axis in range(n_axes):
                leaves[leaf, axis, i] = states[row, axis]
    return boxes, spans, leaves, leaf_rows


@compile_inline
def _merge_leaf(best: np.ndarray, candidates: np.ndarray, count: int, buffer: np.ndarray) -> None:
    """Merge the first `count` of `candidates` into the sorted `best`, which keeps its length."""
    one = np.uint64(1)  # Unsigned indices need no wrap-around check.
    for i in range(count, _LEAF_SIZE):
        candidates[i] = NO_NEIGHBOUR
    for i in range(count):  # a rank sort, which vectorises
        packed, rank = candidates[i], 0
        for other in range(_LEAF_SIZE):
            rank += candidates[other] < packed
        buffer[np.uint64(rank)] = packed
    buffer[count] = NO_NEIGHBOUR
    new, old = np.uint64(0), np.uint64(_LEAF_SIZE + 1)
    for j in range(len(best)):
        buffer[old + np.uint64(j)] = best[j]
    for j in range(len(best)):
        best[j] = min(buffer[new], buffer[old])
        from_new = np.uint64(buffer[new] < buffer[old])
        new, old = new + from_new, old + one - from_new


@compile_inline
def _compute_bound(candidates: np.ndarray, k: int) -> int:
    """Return a strict upper bound on the `k` nearest `candidates`, from the minima of `k` groups."""
    bound = 0
    for group in range(k):
        nearest = NO_NEIGHBOUR
        for i in range(_LEAF_SIZE // k):
            nearest = min(nearest, candidates[np.uint64(group + i * k)])
        bound = max(bound, nearest)
    return min(bound + 1, NO_NEIGHBOUR)


@compile_kernel
def query_kdtree(
    tree: KDTree, states: np.ndarray, exclusions: np.ndarray, queries: np.ndarray, out: np.ndarray
) -> None:
    """Find the nearest neighbours in `tree` of the rows `queries` of `states` (n, n_axes).

    Args:
        exclusions: Per state, the half-open range of the tree's rows to skip, shape (n, 2).
        out: Shape (k, n). Column q gets packed neighbours, nearest first, then `NO_NEIGHBOUR`.
    """
    boxes, spans, leaves, leaf_rows = tree
    n_leaves, n_axes, k = len(leaves), states.shape[1], len(out)
    stack, lower_bounds = np.empty(64, np.int64), np.empty(64, np.int64)
    distances, candidates = np.empty(_LEAF_SIZE), np.empty(_LEAF_SIZE + 1, np.int64)
    best, buffer = np.empty(k, np.int64), np.empty(k + _LEAF_SIZE + 1, np.int64)
    for query in queries:
        low, high = exclusions[query, 0], exclusions[query, 1]
        for j in range(k):
            best[j] = NO_NEIGHBOUR
        worst = NO_NEIGHBOUR
        stack[0], lower_bounds[0], depth = 1, 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if lower_bounds[depth] >= worst or (low <= spans[node, 0] and spans[node, 1] < high):
                continue
            if node < n_leaves:
                child, left_distance, right_distance = 2 * node, 0.0, 0.0
                for axis in range(n_axes):
                    x = states[query, axis]
                    delta = x - min(max(x, boxes[child, axis, 0]), boxes[child, axis, 1])
                    left_distance += delta * delta
                    delta = x - min(max(x, boxes[child + 1, axis, 0]), boxes[child + 1, axis, 1])
                    right_distance += delta * delta
                left = _pack_neighbour(left_distance, spans[child, 0])
                right = _pack_neighbour(right_distance, spans[child + 1, 0])
                nearer = np.int64(right < left)
                stack[depth], lower_bounds[depth] = child + 1 - nearer, max(left, right)
                stack[depth + 1], lower_bounds[depth + 1] = child + nearer, min(left, right)
                depth += 2
                continue
            leaf = node - n_leaves
            for i in range(_LEAF_SIZE):
                distances[i] = 0.0
            for axis in range(n_axes):
                x = states[query, axis]
                for i in range(_LEAF_SIZE):
                    delta = x - leaves[leaf, axis, i]
                    distances[i] += delta * delta
            size = leaf_rows[leaf, _LEAF_SIZE]
            for i in range(_LEAF_SIZE):
                row = leaf_rows[leaf, i]
                allowed = (i < size) & ((row < low) | (row >= high))
                candidates[i] = _pack_neighbour(distances[i], row) if allowed else NO_NEIGHBOUR
            needs_bound = worst == NO_NEIGHBOUR and k <= _MAX_INSERTED
            bound = _compute_bound(candidates, k) if needs_bound else worst
            count = np.int64(0)  # A literal 0 would compile `_merge_leaf` twice.
            for i in range(_LEAF_SIZE):
                candidates[np.uint64(count)] = packed = candidates[i]
                count += packed < bound
            if k > _MAX_INSERTED and count > 2:
                _merge_leaf(best, candidates, count, buffer)
            else:
                for i in range(count):
                    packed = candidates[i]
                    for j in range(k):  # a branchless insertion
                        best[j], packed = min(best[j], packed), max(best[j], packed)
            worst = best[k - 1]
        for j in range(k):
            out[j, query] = best[j]


@compile_kernel
def filter_kdtree(tree: KDTree, levels: np.ndarray, min_level: int) -> KDTree:
    """Return `tree` without the rows whose `levels` are below `min_level`; faster than a rebuild."""
    boxes, spans, leaves, leaf_rows = tree
    leaves = leaves.copy()
    for leaf in range(len(leaves)):
        for i in range(_LEAF_SIZE):
            leaves[leaf, 0, i] += 0.0 if levels[leaf_rows[leaf, i]] >= min_level else math.inf
    return boxes, spans, leaves, leaf_rows


@compile_inline
def _compute_decay(x: float) -> float:
    """Return exp(-x) for x >= 0, within 1e-11, in a form that the compiler can vectorise."""
    u = min(x, 40.0) / 128
    y = 1 - u * (1 - u * (1 / 2 - u * (1 / 6 - u * (1 / 24 - u * (1 / 120 - u * (1 / 720))))))
    for _ in range(7):
        y *= y
    return y if x < 40 else 0.0


@compile_kernel
def compute_weights(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the weights exp(-distance / nearest) of `packed` neighbours, all (k, n).

    Neighbours at distance 0 share all the weight. A query's weights sum to 1, or to 0 if it has
    no neighbour.
    """
    k, n = packed.shape
    rows, weights, totals = np.empty((k, n), np.uint32), np.empty((k, n)), np.empty(n)
    for j in range(k):
        for query in range(n):
            rows[j, query] = unpack_row(packed[j, query])
        for query in range(n if j == 0 else 0):
            weights[j, query] = packed[j, query] < NO_NEIGHBOUR
        for query in range(0 if j == 0 else n):
            square, nearest = _unpack_distance(packed[j, query]), _unpack_distance(packed[0, query])
            excess = 0.0 if square == nearest else math.sqrt(square / nearest) - 1
            weights[j, query] = _compute_decay(excess) if square < math.inf else 0.0
        for query in range(n):
            totals[query] = weights[j, query] + (totals[query] if j else 0.0)
    for query in range(n):
        totals[query] = 1 / max(totals[query], 1.0)
    for j in range(k):
        for query in range(n):
            weights[j, query] *= totals[query]
    return rows, weights

"""Regressions that decide the direction and the lag of a link."""

from itertools import combinations_with_replacement

import numpy as np

from _pursuit.threads import serial_blas
from collab_wrappers.causality.embedding import Embedding
from collab_wrappers.causality.series import Series
from collab_wrappers.crossmap.embedding import mark_complete_rows

_MAX_ROWS = 2_000
_MAX_LAGGED_VALUES = 2**23  # of the cause at all lags, in memory at once
_FORECAST_LAGS = 4  # of the cause, in delays
_MIN_ERROR_REDUCTION = 0.5  # the fraction of the squared error that the cause's past must remove
_BLOCK_COUNT, _CRITICAL_T = 10, 2.26  # two-sided 5% level at 9 degrees of freedom


def _sample_complete_rows(*arrays: np.ndarray) -> list[np.ndarray]:
    """Flatten `arrays` to matrices, and keep about `_MAX_ROWS` of the rows where none has NaN."""
    matrices = [array.reshape(len(array), -1) for array in arrays]
    masks = [mark_complete_rows(np.ascontiguousarray(matrix)) for matrix in matrices]
    rows = np.flatnonzero(np.all(masks, axis=0))
    return [matrix[rows[:: len(rows) // _MAX_ROWS + 1]] for matrix in matrices]


def _build_polynomial_basis(columns: np.ndarray, degree: int) -> np.ndarray:
    padded = np.column_stack([np.ones(len(columns)), columns])
    terms = list(combinations_with_replacement(range(padded.shape[1]), degree))
    return _build_orthonormal_basis(padded[:, terms].prod(axis=2))


def _build_orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
    nonzero = eigenvalues > 1e-12 * len(columns)
    return columns @ (eigenvectors[:, nonzero] / np.sqrt(eigenvalues[nonzero]))


def _project_out(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)


@serial_blas
def is_predictive(cause: Series, effect: Series, embedding: Embedding) -> bool:
    """Return whether the past of `cause` clearly improves an autoregressive forecast of `effect`.

    A series that only follows the effect can do that too, as a second noisy measurement of it. Its
    present value is then more informative than any past one, so the past must beat the present too.
    `embedding` supplies the delay and the timeline.
    """
    timeline, delay, width = embedding.timeline, embedding.delay, effect.values.shape[1]
    n_lags = int(np.clip(embedding.episode_length // delay // 4, 1, _FORECAST_LAGS))
    present, history, causes = _sample_complete_rows(
        effect.values,
        timeline.apply_lags(effect.values, delay * np.arange(1, 2 + (width == 1 and n_lags > 1))),
        timeline.apply_lags(cause.values, delay * np.arange(n_lags + 1)),
    )
    degree = 3 if history.shape[1] <= 2 else 2 if history.shape[1] <= 4 else 1
    if len(present) < 4 * (history.shape[1] + 1) ** 2 or cause.values.shape[1] * width > 16:
        return False
    basis = _build_polynomial_basis(history, degree)
    residuals, errors = _project_out(basis, present), []
    for lagged in np.split(causes, n_lags + 1, axis=1):
        products = (lagged[:, :, None] * history[:, None, :width]).reshape(len(lagged), -1)
        extension = _build_orthonormal_basis(_project_out(basis, np.hstack([lagged, products])))
        errors.append(np.mean(_project_out(extension, residuals) ** 2))
    # An error that is only rounding leaves nothing to improve.
    return bool(errors[0] > 1e-12 and min(errors[1:]) < (1 - _MIN_ERROR_REDUCTION) * errors[0])


def select_lag(cause: Series, effect: Embedding, plateau: list[int]) -> int:
    """Return the lag in `plateau` at which the effect's present value best predicts `cause`.

    A state covers its span, so the skill is level from the true lag to one span beyond it.
    """
    errors = _compute_lag_errors(cause, effect, plateau) if len(plateau) > 1 else None
    return plateau[0] if errors is None else plateau[errors.mean(axis=0).round(7).argmin()]


def is_simultaneous(cause: Series, effect: Embedding, plateau: list[int]) -> bool:
    """Return whether the effect's present value predicts `cause` at lag 0 as well as at any lag.

    `plateau` lists the lags with about the highest skill. If 0 is among them, another lag must be
    significantly better to rule it out. Otherwise 0 must be significantly better.
    """
    lags = [0, *(lag for lag in plateau if lag)]
    if len(lags) == 1:
        return True
    if (errors := _compute_lag_errors(cause, effect, lags)) is None:
        return False
    explained = 1 - errors.mean(axis=0)
    best_index = 1 + explained[1:].argmax()
    if explained[0] < max(explained[best_index] / 2, 0 if 0 in plateau else 0.5):
        return False
    # A paired t-test, on block means because the errors are autocorrelated.
    blocks = np.array_split(errors[:, 0] - errors[:, best_index], _BLOCK_COUNT)
    gains = np.array([block.mean() for block in blocks])
    margin = _CRITICAL_T * gains.std(ddof=1) / _BLOCK_COUNT**0.5 + 1e-7
    return bool(gains.mean() <= (margin if 0 in plateau else -margin))


@serial_blas
def _compute_lag_errors(cause: Series, effect: Embedding, lags: list[int]) -> np.ndarray | None:
    """Return the normalised squared errors (n_steps, n_lags) of the lagged cause, regressed on the
    effect's present value, or None if there are too few steps.

    If both series have a trend or a cycle, the cause's is removed from both: it fits at many lags.
    """
    is_short_memory = cause.diagnostics.is_short_memory or effect.series.diagnostics.is_short_memory
    arrays = [cause.values] if is_short_memory else [cause.values, cause.baseline[0]]
    stride = cause.values.size * len(lags) // _MAX_LAGGED_VALUES + 1
    arrays = [effect.timeline.apply_lags(array, lags, stride) for array in arrays]
    present, lagged, *levels = _sample_complete_rows(effect.series.values[::stride], *arrays)
    if len(present) < 10 * present.shape[1]:
        return None
    for level in levels:
        basis = _build_polynomial_basis(level, 1)
        present, lagged = _project_out(basis, present), _project_out(basis, lagged)
    errors = sum(
        _project_out(_build_polynomial_basis(present, degree), lagged) ** 2
        for degree in (1, 3 if present.shape[1] <= 2 else 1)
    ) / (lagged.var(axis=0) + 1e-12 / len(lagged))
    return errors.reshape(len(errors), len(lags), -1).mean(axis=2) / 2

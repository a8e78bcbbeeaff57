"""Ridge regression for many penalties and training sets at once, by conjugate gradients.

The systems of all penalties have the same Krylov space, so two products with the matrix advance them all. The matrix is
never copied or centred, and may be sparse.

References
----------
B. Jegerlehner (1996). Krylov space solvers for shifted linear systems. arXiv:hep-lat/9612014.
"""

import numpy as np

from milpipe.bags import Matrix

_TOLERANCE, _MOST_STEPS = 1e-4, 100


def ridge_path(vectors: Matrix, values: np.ndarray, is_training: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the estimates for all rows, as penalties × training sets × rows.

    Each row of `is_training` marks a training set, on which ‖values − vectors · w − b‖² + penalty × ‖w‖² is minimised.
    The smallest penalties converge last. If the steps run out, they get a solution that is a little more shrunk.

    Examples
    --------
    >>> vectors, is_training = np.array([[0.0], [2.0], [4.0]]), np.array([[True, True, False]])
    >>> ridge_path(vectors, np.array([1.0, 3.0, 0.0]), is_training, np.array([2.0, 1e-9])).round(3).tolist()
    [[[1.5, 2.5, 3.5]], [[1.0, 3.0, 5.0]]]
    """
    shares = is_training / is_training.sum(axis=1, keepdims=True)
    means, least = shares @ values, penalties.min()
    shifts = (penalties - least)[:, None, None]
    direction = residual = (is_training * (values - means[:, None])) @ vectors
    norm = first_norm = _row_products(residual, residual)
    # In place of each penalty's weights and direction, only their products with the rows are kept.
    estimates, directions = np.zeros((2, len(penalties), *is_training.shape))
    image, step, turn = np.zeros(is_training.shape), np.ones_like(norm), np.zeros_like(norm)
    size = ratio = np.ones((len(penalties), *norm.shape))  # of each penalty's residual, relative to `residual`
    for _ in range(_MOST_STEPS):
        if not (is_open := norm > _TOLERANCE**2 * first_norm).any():
            break
        last_image, image = image, (vectors @ direction.T).T
        image = image - _row_products(image, shares)
        directions *= turn * ratio**2
        directions += size * (image - turn * last_image)
        product = (is_training * image) @ vectors + least * direction
        last_step, step = step, np.divide(norm, _row_products(direction, product), out=step.copy(), where=is_open)
        ratio = last_step / (step * turn * (1 - ratio) + last_step * (1 + shifts * step))
        size = size * ratio
        estimates += is_open * step * ratio * directions
        residual = is_open * (residual - step * product)
        last_norm, norm = norm, _row_products(residual, residual)
        turn = np.divide(norm, last_norm, out=np.zeros_like(norm), where=is_open)
        direction = residual + turn * direction
    return estimates + means[:, None]


def _row_products(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", one, other)[:, None]

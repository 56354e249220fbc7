"""The Laplace step of Bayesian logistic regression, compiled.

With the posterior so far N(μ, RᵀR) and θ = μ + Rᵀv, the new mode minimises
½|v|² − Σ w·log σ(±xᵀθ). Damped Newton finds it, and conjugate gradients solve each Newton step:
in these coordinates the Hessian is near the identity, so a few products replace a factorisation.
"""

import numpy as np

from stream.batch import Floats
from stream.compiling import compiled_sums
from stream.policies.gaussian.kernels import add, dot

_TOLERANCE = 1e-2  # of the last step, in squared standard deviations; it leaves far less to go
_STEPS = 50


@compiled_sums
def _forward(x: Floats, root: Floats, v: Floats) -> Floats:
    """X Rᵀ v. X and R are float32, as reading them is most of the work."""
    return (x @ (v.astype(np.float32) @ root)).astype(np.float64)


@compiled_sums
def _backward(x: Floats, root: Floats, slopes: Floats) -> Floats:
    """R Xᵀ slopes"""
    return (root @ (slopes.astype(np.float32) @ x)).astype(np.float64)


@compiled_sums
def _newton_step(x: Floats, root: Floats, curvature: Floats, descent: Floats) -> Floats:
    """Solve (I + R Xᵀ diag(curvature) X Rᵀ)·step = descent, to a hundredth."""
    step, residual, direction = np.zeros(len(root)), descent.copy(), descent.copy()
    error = start = dot(residual, residual)
    for _ in range(2 * len(root)):
        if not error > 1e-4 * start:
            break
        along = _forward(x, root, direction)
        for row in range(len(x)):
            along[row] *= curvature[row]
        bent = _backward(x, root, along)
        add(bent, 1.0, direction)
        length = error / dot(direction, bent)
        add(step, length, direction)
        add(residual, -length, bent)
        before, error = error, dot(residual, residual)
        for i in range(len(root)):
            direction[i] = residual[i] + error / before * direction[i]
    return step


@compiled_sums
def find_mode(
    x: Floats, clicks: Floats, weights: Floats, start: Floats, root: Floats
) -> tuple[Floats, Floats]:
    """Return the new mode as v, and each row's logit there. `start` has those at the old mode."""
    v, logits = np.zeros(len(root)), start.copy()
    slopes, curvature = np.zeros(len(x)), np.zeros(len(x))
    for _ in range(_STEPS):
        for row in range(len(x)):
            chance = 1 / (1 + np.exp(-logits[row]))
            slopes[row] = weights[row] * (clicks[row] - chance)
            curvature[row] = weights[row] * chance * (1 - chance)
        descent = _backward(x, root, slopes)
        add(descent, -1.0, v)
        step = _newton_step(x, root, curvature, descent)
        decrement = dot(step, descent)
        if not 0 < decrement < np.inf:
            break
        moves, length = _forward(x, root, step), 1.0
        farthest = 0.0
        for row in range(len(x)):
            farthest = max(farthest, abs(moves[row]))
        # A step that moves no logit by more than 1 always descends: the curvature cannot triple.
        while length * farthest > 1:
            change = length * dot(v, step) + 0.5 * length**2 * dot(step, step)
            for row in range(len(x)):
                sign = 1 - 2 * clicks[row]
                after = np.logaddexp(0.0, sign * (logits[row] + length * moves[row]))
                change += weights[row] * (after - np.logaddexp(0.0, sign * logits[row]))
            if change < -0.1 * length * decrement:
                break
            length /= 2
        add(v, length, step)
        add(logits, length, moves)
        if decrement < _TOLERANCE:
            break
    return v, logits

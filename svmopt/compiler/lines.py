"""Minimise a sum of loss pieces along a line, exactly."""

import numpy as np

from svmopt.arrays import Array
from svmopt.compiler.losses import Losses
from svmopt.jit import vectorised


def best_interval(losses: Losses, u: Array, speed: Array, slope: float, curvature: float = 0.0) -> tuple[float, float]:
    """The steps t that minimise the pieces at u + t speed, plus slope t + curvature t^2 / 2.

    The ends cross if hard constraints leave no step feasible.
    """
    moving = np.flatnonzero(speed)
    speed, D = speed[moving], losses.D[moving]
    kinks = (losses.p[moving] - u[moving]) / speed
    ends = speed * losses.lower[moving], speed * losses.upper[moving]
    low, high, sharp = np.minimum(*ends), np.maximum(*ends), D == 0
    # A piece's slope in t is clip(rate (t - kink), low, high). An infinite jump is a wall.
    left, right = sharp & (low == -np.inf), sharp & (high == np.inf)
    first, last = kinks[left].max(initial=-np.inf), kinks[right].min(initial=np.inf)
    if first >= last:
        return float(first), float(last)
    low, high = np.where(left, high, low), np.where(right, low, high)
    rates = np.where(sharp, 0.0, speed**2 / np.where(sharp, 1.0, D))
    corners = np.concatenate([kinks[sharp], *(kinks[~sharp] + end[~sharp] / rates[~sharp] for end in (low, high))])
    corners = np.sort(corners[np.isfinite(corners)])
    flat = 1e-13 * (abs(slope) + abs(low[np.isfinite(low)]).sum() + abs(high[np.isfinite(high)]).sum())
    start = _leftmost(corners, kinks, rates, low, high, slope, curvature, flat)
    stop = -_leftmost(-corners[::-1], -kinks, rates, -high, -low, -slope, curvature, flat)
    return float(np.clip(start, first, last)), float(np.clip(stop, first, last))


def middle(interval: tuple[float, float]) -> float:
    """The midpoint, or the finite end if there is only one."""
    finite = [end for end in interval if np.isfinite(end)]
    return sum(finite) / len(finite) if finite else 0.0


@vectorised
def _leftmost(
    corners: Array, kinks: Array, rates: Array, low: Array, high: Array, slope: float, curvature: float, flat: float
) -> float:
    """The least t at which the derivative is no longer negative, by bisection over the stretches between corners."""
    first, last, found = 0, len(corners), np.inf
    while first <= last:
        k = (first + last) // 2
        start = corners[k - 1] if k > 0 else -np.inf
        stop = corners[k] if k < len(corners) else np.inf
        t = min(max(0.0, start), stop)
        inside = (start + stop) / 2 if 0 < k < len(corners) else t + (1 + abs(t)) * (1 if k else -1)
        derivative, bend = slope + curvature * inside, curvature
        for i in range(len(kinks)):
            ramp = rates[i] * (inside - kinks[i])
            jump = high[i] if kinks[i] <= start else low[i]
            derivative += jump if rates[i] == 0 else min(max(ramp, low[i]), high[i])
            bend += rates[i] if low[i] < ramp < high[i] else 0.0
        root = inside - derivative / bend if bend > 0 else start if derivative >= -flat else np.inf
        if root <= stop:
            found, last = max(root, start), k - 1
            if root > start:
                break
        else:
            first = k + 1
    return found

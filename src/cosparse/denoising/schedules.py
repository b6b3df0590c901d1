"""What each quality of the grouped method does. benchmarks/tune_schedules.py fits the constants."""

from dataclasses import dataclass
from typing import NamedTuple


class Pass(NamedTuple):
    """One group pass, and how its result n moves the guide g and the target z for the next.

    ``g ← n + guide_noise (z − n) + guide_lag (g − n)`` and ``z ← n + noise (z − n) + lag (g − n)``.
    The last target is the result.
    """

    size: int
    group: int
    strength: float
    growth: float
    guide_noise: float
    guide_lag: float
    noise: float
    lag: float


@dataclass(frozen=True)
class Schedule:
    """The constants of one quality.

    Attributes
    ----------
    transforms, rounds, samples
        How many transforms the pilot learns, in how many rounds, from how many patches.
    pilot_cell, cell
        There is a patch of the pilot, and a reference patch of a pass, in every so many samples.
    candidates
        The number of patches searched for each group.
    first_noise
        The share of what the pilot removed that the first guide gets back.
    """

    transforms: int
    rounds: int
    samples: int
    pilot_cell: int
    cell: int
    candidates: int
    first_noise: float
    passes: tuple[Pass, ...]


SCHEDULES = {
    "fast": Schedule(
        transforms=4,
        rounds=2,
        samples=8000,
        pilot_cell=9,
        cell=30,
        candidates=544,
        first_noise=0.14,
        passes=(
            Pass(56, 32, 0.594, 0.016, 0.211, -0.272, -0.206, -0.168),
            Pass(42, 32, 0.673, -0.032, 0.0, 0.0, -0.777, 0.022),
        ),
    ),
    "balanced": Schedule(
        transforms=6,
        rounds=3,
        samples=16000,
        pilot_cell=4,
        cell=20,
        candidates=1056,
        first_noise=0.285,
        passes=(
            Pass(64, 48, 0.753, 0.173, -0.518, -0.38, 0.413, -0.209),
            Pass(42, 48, 0.475, 0.04, 0.273, -0.915, -0.189, -0.52),
            Pass(30, 32, 0.54, -0.025, 0.0, 0.0, -0.619, 0.024),
        ),
    ),
    "best": Schedule(
        transforms=8,
        rounds=5,
        samples=30000,
        pilot_cell=1,
        cell=9,
        candidates=2300,
        first_noise=0.444,
        passes=(
            Pass(81, 48, 0.906, 0.102, -0.586, -0.094, 0.855, -0.011),
            Pass(49, 64, 0.549, 0.257, -0.212, -0.253, 0.542, -0.295),
            Pass(64, 48, 0.406, 0.206, 0.107, -0.548, 0.523, -0.282),
            Pass(36, 64, 0.416, 0.042, 0.329, -0.756, -0.251, -0.354),
            Pass(25, 48, 0.624, -0.046, 0.0, 0.0, -0.319, 0.076),
        ),
    ),
}

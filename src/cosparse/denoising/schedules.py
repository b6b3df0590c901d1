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
    """The constants of one quality."""

    transforms: int
    rounds: int
    samples: int
    pilot_cell: int
    cell: int
    candidates: int
    first_noise: float
    evenness: float
    chroma: float
    passes: tuple[Pass, ...]


SCHEDULES = {
    "fast": Schedule(
        4,
        2,
        8000,
        9,
        25,
        544,
        0.0,
        0.05,
        1.0,
        (
            Pass(64, 32, 0.47, 0.14, 0.23, -0.16, 0.03, 0.0),
            Pass(42, 32, 0.55, -0.09, 0.0, 0.0, -0.3, 0.0),
        ),
    ),
    "balanced": Schedule(
        6,
        3,
        16000,
        4,
        16,
        1056,
        0.25,
        0.2,
        1.0,
        (
            Pass(64, 48, 0.62, 0.22, -0.76, -0.32, 0.59, 0.0),
            Pass(49, 48, 0.52, -0.07, 0.3, -0.3, 0.0, 0.0),
            Pass(30, 48, 0.42, 0.1, 0.0, 0.0, -1.0, 0.0),
        ),
    ),
    "best": Schedule(
        8,
        5,
        30000,
        1,
        9,
        1056,
        0.25,
        0.2,
        1.0,
        (
            Pass(64, 48, 0.62, 0.22, -0.76, -0.32, 0.59, 0.0),
            Pass(49, 48, 0.52, -0.07, 0.3, -0.3, 0.0, 0.0),
            Pass(30, 48, 0.42, 0.1, 0.0, 0.0, -1.0, 0.0),
        ),
    ),
}

"""What each quality of the grouped method does. benchmarks/tune_schedules.py fits the constants."""

from dataclasses import dataclass
from typing import NamedTuple


class Tuning(NamedTuple):
    """The ridge of one pass, and how its result n moves the guide g and the target z for the next.

    ``g ← n + guide_noise (z − n) + guide_lag (g − n)`` and ``z ← n + noise (z − n) + lag (g − n)``.
    The last target is the result.
    """

    strength: float
    growth: float
    guide_noise: float
    guide_lag: float
    noise: float
    lag: float


class Pass(NamedTuple):
    """Groups of `group` patches of `size` samples, tuned for the leading channel and the fainter others."""

    size: int
    group: int
    lead: Tuning
    others: Tuning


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
    partner
        Another quality, whose passes run on the same pilot. Their errors differ, so the mean beats both.
    """

    transforms: int
    rounds: int
    samples: int
    pilot_cell: int
    cell: int
    candidates: int
    first_noise: float
    passes: tuple[Pass, ...]
    partner: str | None = None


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
            Pass(
                56,
                32,
                Tuning(0.594, 0.016, 0.211, -0.272, -0.206, -0.168),
                Tuning(0.643, -0.18, 0.242, 0.289, -0.203, 0.384),
            ),
            Pass(
                42,
                32,
                Tuning(0.673, -0.032, 0.0, 0.0, -0.777, 0.022),
                Tuning(0.516, -0.18, 0.0, 0.0, -0.608, -0.024),
            ),
        ),
    ),
    "balanced": Schedule(
        transforms=6,
        rounds=3,
        samples=16000,
        pilot_cell=4,
        cell=20,
        candidates=1056,
        first_noise=0.45,
        passes=(
            Pass(
                72,
                48,
                Tuning(0.89, 0.127, -0.651, -0.217, 0.748, -0.013),
                Tuning(0.965, 0.324, -0.683, 1.329, -0.002, 0.591),
            ),
            Pass(
                48,
                48,
                Tuning(0.55, 0.24, -0.091, -0.552, 0.358, -0.512),
                Tuning(0.36, -0.083, -0.425, 0.091, 0.076, -0.485),
            ),
            Pass(
                36,
                48,
                Tuning(0.445, -0.063, 0.47, -0.882, -0.195, -0.301),
                Tuning(0.294, -0.183, 0.896, -0.645, -0.093, -0.02),
            ),
            Pass(
                25,
                32,
                Tuning(0.563, 0.115, 0.0, 0.0, -0.462, 0.032),
                Tuning(0.334, 0.067, 0.0, 0.0, -0.12, 0.012),
            ),
        ),
    ),
    "best": Schedule(
        transforms=8,
        rounds=5,
        samples=30000,
        pilot_cell=4,
        cell=9,
        candidates=2300,
        first_noise=0.458,
        passes=(
            Pass(
                81,
                48,
                Tuning(0.922, 0.107, -0.641, 0.062, 0.887, 0.065),
                Tuning(1.07, 0.051, -0.907, 1.522, 0.398, 0.429),
            ),
            Pass(
                49,
                64,
                Tuning(0.601, 0.312, -0.209, -0.207, 0.503, -0.369),
                Tuning(0.446, -0.069, -0.027, 0.185, 0.336, -0.191),
            ),
            Pass(
                64,
                48,
                Tuning(0.396, 0.287, 0.111, -0.535, 0.577, -0.262),
                Tuning(0.285, 0.116, -0.331, 0.235, 0.327, -0.153),
            ),
            Pass(
                36,
                64,
                Tuning(0.405, -0.038, 0.384, -0.819, -0.252, -0.337),
                Tuning(0.158, 0.157, 0.916, -0.668, 0.186, 0.198),
            ),
            Pass(
                25,
                48,
                Tuning(0.622, 0.037, 0.0, 0.0, -0.387, 0.081),
                Tuning(0.59, 0.382, 0.0, 0.0, -0.207, 0.024),
            ),
        ),
        partner="balanced",
    ),
}

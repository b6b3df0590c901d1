"""What the row update needs to know of the samples: sums, to which each block of samples adds."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..kernels.grams import BATCH, GROUP, add_grams, count_apart
from ..kernels.products import aligned_zeros
from ..kernels.vectors import padded
from ..parallel import map_in_order
from ..pursuit import CHUNK, Analysis, Cosupports

#: ``coder(analysis, z, unit)`` chooses co-supports from coefficients z that are in multiples of `unit`.
#: It may leave z changed, as long as the entries outside the co-supports are the codes. It can be pickled.
Coder = Callable[[Analysis, NDArray, float], Cosupports]

_BLOCK = 2**15
# float32 sums resolve a mean squared coefficient down to about this share of a sample's energy.
_FLOAT32_FLOOR = 3e-7


class Statistics(NamedTuple):
    """Sums over samples y. The statistics of two sets of samples `combine` into those of their union.

    Attributes
    ----------
    grams
        For each row k, the lower triangle of Σ yᵀy over the samples with k in their co-support. The rest of
        the matrix is meaningless.
    apart
        At [k, j], the number of samples with j in their co-support but not k.
    uses
        For each row, the number of samples with it in their co-support.
    moment
        Σ uᵀu for u = (1, y), which holds the number of samples, their sum, and Σ yᵀy.
    error
        The sum of the model's squared errors.
    """

    grams: NDArray
    apart: NDArray
    uses: NDArray
    moment: NDArray
    error: float

    def combine(self, other: "Statistics", weight: float = 1.0) -> "Statistics":
        """These sums plus `weight` times the other's."""
        return Statistics(*(a + weight * b for a, b in zip(self, other, strict=True)))  # type: ignore[operator,arg-type]


class Samples(Protocol):
    """All that the alternation asks of its training set, wherever that is held."""

    def statistics(self, operator: NDArray, coder: Coder) -> Statistics:
        """Code every sample, and sum."""

    def draw(self, count: int, rng: np.random.Generator) -> NDArray:
        """Up to `count` different random samples, as float64 rows."""


def split_rows(rows: NDArray, most: int) -> list[NDArray]:
    """Views of nearly equal length, with at most `most` rows each."""
    return np.array_split(rows, -(-len(rows) // most))


def second_moment(rows: NDArray) -> NDArray:
    """Σ uᵀu for u = (1, y), in float64."""
    peak = max(float(rows.max()), -float(rows.min()))
    if peak and not 1e-100 < peak < 1e100:
        raise ValueError(f"the largest magnitude in X must be between 1e-100 and 1e100; got {peak:g}")
    parts = (np.column_stack([np.ones(len(part)), part]) for part in split_rows(rows, CHUNK))
    return functools.reduce(np.add, (part.T @ part for part in parts))


class Block:
    """Samples that are few enough to be worked on together."""

    def __init__(self, rows: NDArray) -> None:
        self.rows = rows
        self.moment = second_moment(rows)
        self.energy = np.trace(self.moment[1:, 1:])
        # A power of two, so that scaling is exact.
        self.unit = math.ldexp(1, math.frexp(math.sqrt(self.energy / len(rows)))[1])
        self.single = self._scaled(np.float32)

    def _scaled(self, dtype: type) -> NDArray:
        count, width = self.rows.shape
        scaled = aligned_zeros((count, padded(width)), dtype)
        np.multiply(self.rows, np.float64(1 / self.unit), out=scaled[:, :width])
        return scaled

    def statistics(self, operator: NDArray, coder: Coder, n_jobs: int | None = 1) -> Statistics:
        """Code the samples and sum, in float32 unless that would not resolve their errors."""
        scaled = self.single
        patterns, error = self._code(scaled, operator, coder, n_jobs)
        if error < _FLOAT32_FLOOR * len(operator) * self.energy:
            scaled = self._scaled(np.float64)
            patterns, error = self._code(scaled, operator, coder, n_jobs)
        grams = np.empty((*operator.shape, operator.shape[1]))

        def sum_group(group: int) -> None:
            part = grams[group * GROUP : (group + 1) * GROUP]
            np.multiply(_sum_grams(scaled, patterns[group], *part.shape[:2]), self.unit**2, out=part)

        list(map_in_order(sum_group, range(len(patterns)), n_jobs))
        members = _memberships(patterns)[: len(operator)]
        apart = np.empty((len(operator), len(operator)))
        count_apart(members, apart)
        uses = np.bitwise_count(members.view(np.uint64)).sum(axis=1, dtype=np.float64)
        return Statistics(grams, apart, uses, self.moment, error)

    def _code(
        self, scaled: NDArray, operator: NDArray, coder: Coder, n_jobs: int | None
    ) -> tuple[NDArray, float]:
        """For each group of rows, one byte of each sample's co-support; and the total error."""
        analysis = Analysis(operator, scaled.dtype)
        patterns = np.empty((-(-len(operator) // GROUP), len(scaled)), np.uint8)

        def work(start: int) -> float:
            words, errors = coder(analysis, analysis.coefficients(scaled[start : start + CHUNK]), self.unit)
            patterns[:, start : start + CHUNK] = words.view(np.uint8)[:, : len(patterns)].T
            return errors.sum()

        return patterns, self.unit**2 * sum(map_in_order(work, range(0, len(scaled), CHUNK), n_jobs))


def _sum_grams(samples: NDArray, patterns: NDArray, n_rows: int, n_features: int) -> NDArray:
    width = samples.shape[1]
    sorting = np.empty(256, np.intp), np.empty(len(samples), np.intp)
    batch, product = (aligned_zeros((rows, width), samples.dtype) for rows in (BATCH, width))
    halves, grams = (aligned_zeros((*lead, n_features, width), np.float64) for lead in [(2, 16), (n_rows,)])
    add_grams(samples, patterns, *sorting, batch, product, halves, grams)
    return grams[:, :, :n_features]


def _memberships(patterns: NDArray) -> NDArray:
    """For each row, one bit for each sample, in int64 words."""
    groups, count = patterns.shape
    members = np.zeros((groups, GROUP, -(-count // 64) * 8), np.uint8)
    for bit in range(GROUP):
        members[:, bit, : -(-count // 8)] = np.packbits(patterns & (1 << bit), axis=1)
    return members.reshape(groups * GROUP, -1).view(np.int64)


class ArraySamples:
    """A training set in memory."""

    def __init__(self, rows: NDArray, n_jobs: int | None) -> None:
        self.rows, self.n_jobs = rows, n_jobs
        self.blocks = [Block(part) for part in split_rows(rows, _BLOCK)]

    def statistics(self, operator: NDArray, coder: Coder) -> Statistics:
        """Code every sample, and sum."""
        parts = (block.statistics(operator, coder, self.n_jobs) for block in self.blocks)
        return functools.reduce(Statistics.combine, parts)

    def draw(self, count: int, rng: np.random.Generator) -> NDArray:
        """Up to `count` different random samples, as float64 rows."""
        chosen = rng.choice(len(self.rows), min(count, len(self.rows)), replace=False)
        return self.rows[chosen].astype(np.float64, copy=False)

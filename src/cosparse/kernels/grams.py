"""The Gram matrix of the samples in each row's co-support, for eight rows at once.

The eight memberships of a sample make a byte. Samples with the same byte are summed together, so each sample
costs one outer product for all eight rows. Short sums have the samples' precision; long ones are float64.
"""

import numpy as np
from numpy.typing import NDArray

from .compiler import kernel, step
from .products import aligned_zeros, multiply
from .vectors import LANES, count_bits, load, padded, store, zeros

GROUP = 8
#: The samples that are gathered for one product; they stay in the first-level cache.
BATCH = 96


@step
def _add_lower(source: NDArray, target: NDArray) -> None:
    like = zeros(target, LANES)
    for row in range(len(target)):
        start = row * target.shape[1]
        for index in range(start, start + row + 1, LANES):
            store(target, index, load(target, index, like) + load(source, index, like))


@step
def _sort_by_byte(patterns: NDArray, ends: NDArray, order: NDArray) -> None:
    for pattern in range(256):
        ends[pattern] = 0
    for pattern in patterns:
        ends[pattern] += 1
    start = 0
    for pattern in range(256):
        ends[pattern], start = start, start + ends[pattern]
    for sample in range(len(patterns)):
        order[ends[patterns[sample]]] = sample
        ends[patterns[sample]] += 1


@kernel
def add_grams(
    samples: NDArray,
    patterns: NDArray,
    ends: NDArray,
    order: NDArray,
    batch: NDArray,
    product: NDArray,
    halves: NDArray,
    grams: NDArray,
) -> None:
    """Add yᵀy to the lower triangle of ``grams[k]`` for each padded sample y whose pattern has bit k set.

    `halves` comes as zeros of shape (2, 16, ...): a sum for each value of each half of the byte.
    """
    like = zeros(samples, LANES)
    width = samples.shape[1]
    _sort_by_byte(patterns, ends, order)
    for pattern in range(1, 256):
        for first in range(ends[pattern - 1], ends[pattern], BATCH):
            count = min(BATCH, ends[pattern] - first)
            for row in range(count):
                start = order[first + row] * width
                for column in range(0, width, LANES):
                    store(batch, row * width + column, load(samples, start + column, like))
            for band in range(0, grams.shape[1], LANES):
                rows = min(LANES, grams.shape[1] - band)
                multiply(batch[:, band:].T, batch, product[band:], rows, count, band + LANES)
            _add_lower(product, halves[0, pattern % 16])
            _add_lower(product, halves[1, pattern // 16])
    for row in range(len(grams)):
        for half in range(16):
            if half >> row % 4 & 1:
                _add_lower(halves[row // 4, half], grams[row])


@kernel
def count_apart(members: NDArray, counts: NDArray) -> None:
    """``counts[k, j]``: the number of bits that are set in row j of `members` but not in row k."""
    for k in range(len(counts)):
        for j in range(len(counts)):
            count = 0
            for word in range(members.shape[1]):
                count += count_bits(members[j, word] & ~members[k, word])
            counts[k, j] = count


def scaled_rows(rows: NDArray, factor: float, dtype: type) -> NDArray:
    """The rows times `factor`, laid out for `subset_grams`."""
    scaled = aligned_zeros((len(rows), padded(rows.shape[1])), dtype)
    np.multiply(rows, np.float64(factor), out=scaled[:, : rows.shape[1]])
    return scaled


def subset_grams(samples: NDArray, patterns: NDArray, n_rows: int, n_features: int) -> NDArray:
    """For each of up to eight rows, Σ yᵀy over the samples whose byte in `patterns` has its bit."""
    width = samples.shape[1]
    sorting = np.empty(256, np.intp), np.empty(len(samples), np.intp)
    batch, product = (aligned_zeros((rows, width), samples.dtype) for rows in (BATCH, width))
    halves, grams = (aligned_zeros((*lead, n_features, width), np.float64) for lead in [(2, 16), (n_rows,)])
    add_grams(samples, patterns, *sorting, batch, product, halves, grams)
    return grams[:, :, :n_features]


def memberships(patterns: NDArray) -> NDArray:
    """For each row, one bit for each sample, in int64 words."""
    groups, count = patterns.shape
    members = np.zeros((groups, GROUP, -(-count // 64) * 8), np.uint8)
    for bit in range(GROUP):
        members[:, bit, : -(-count // 8)] = np.packbits(patterns & (1 << bit), axis=1)
    return members.reshape(groups * GROUP, -1).view(np.int64)

"""Which columns of a table are signals. Changing an identifier is far worse than leaving noise."""

import re

import numpy as np
from numpy.typing import NDArray

#: A heading can only protect a column. None is evidence of a signal.
_COORDINATE = re.compile(
    r"((date|elapsed)?[ _]?time(stamp)?|date|year|month|day|hour|minute|seconds?|epoch|frame|trial|subject"
    r"|wave(length|number)|(.*[\W_])?(id|index|idx|label|class|flag|event|marker|trigger|code|status|serial))"
    r"([ _](s|ms|us|ns|sec|min|h|nm|utc)|\s*[(\[/].*)?",
    re.IGNORECASE,
)
_FEWEST_LEVELS, _LAGS = 6, 16
# In white noise one pair of steps in six rises twice, and one falls twice; in smooth signals, more.
_RARE = 0.02
# Standard errors. By chance, about one unordered column in 2,000 gets this far at one of the lags.
_SIGNIFICANT = 4.0
_WEAKEST_CORRELATION = 0.1


def is_measurement(name: str, values: NDArray) -> bool:
    """Whether nothing marks a column as a clock, a counter, a flag or an identifier."""
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    if _COORDINATE.fullmatch(re.sub("(?<=[a-z])(?=I[dD])", "_", name)) or len(np.unique(values)) <= 2:
        return False
    # A counter that starts again, or a sweep that turns, almost always takes a step of the same size.
    usual = np.median(abs(steps))
    is_counter = (
        steps.size > 9 and usual > 0 and np.isclose(abs(steps), usual, rtol=1e-6, atol=0).mean() > 0.8
    )
    return bool(steps.min() < 0 < steps.max() and not is_counter)


def is_signal(name: str, values: NDArray) -> bool:
    """Whether a measurement wanders both ways, never quite repeats itself, and depends on earlier rows."""
    if not is_measurement(name, values):
        return False
    values = values[np.isfinite(values)]
    # A code that is held for some rows counts once.
    levels, ranks = np.unique(values[np.diff(values, prepend=np.nan) != 0], return_inverse=True)
    if len(levels) < _FEWEST_LEVELS:
        return False
    is_up = np.diff(ranks) > 0
    # A clock that starts again never falls twice running.
    wanders = min(np.mean(is_up[1:] & is_up[:-1]), np.mean(~is_up[1:] & ~is_up[:-1])) > _RARE
    # In a list that is gone through again and again, each value has one successor.
    pairs = len(np.unique(ranks[:-1] * len(levels) + ranks[1:]))
    cycles = len(ranks) >= 1.5 * len(levels) and pairs <= 1.1 * len(levels)
    # Numbers handed out in rough order never come twice, as so many close readings would.
    is_numbering = len(levels) == len(ranks) and not np.any(levels % 1) and np.median(np.diff(levels)) <= 2
    return bool(wanders and not cycles and not is_numbering and _is_dependent(ranks))


def _is_dependent(ranks: NDArray) -> bool:
    """Whether the ranks correlate at some lag, by Fisher's z. Lags past the first find high tones."""
    for lag in range(1, min(_LAGS, len(ranks) // 4) + 1):
        correlation = min(np.corrcoef(ranks[lag:], ranks[:-lag])[0, 1], 0.999)
        if (
            correlation > _WEAKEST_CORRELATION
            and np.arctanh(correlation) * (len(ranks) - lag - 3) ** 0.5 > _SIGNIFICANT
        ):
            return True
    return False

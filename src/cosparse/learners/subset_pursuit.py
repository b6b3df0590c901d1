"""Subset pursuit (SP-ADL): a co-support is the M − r smallest coefficients."""

import functools
from dataclasses import dataclass

from .alternation import Alternation
from .single import code_smallest, cosupport_rank
from .statistics import Coder


@dataclass(eq=False, repr=False, kw_only=True)
class SubsetPursuit(Alternation):
    """Learn an analysis operator, taking a sample's M − r smallest coefficients as its co-support.

    Parameters
    ----------
    n_components
        The number of rows K; by default 63 for every 49 features.
    subspace_dim
        The dimension r of the subspace in which a sample lies; by default the root of the number of features.
    gamma, delta, rescue, init, forgetting
        See `Alternation`. The published algorithm has ``gamma=0, delta=0, init="gaussian"``.
    max_iter, tol, warm_start, random_state, n_jobs, progress
        See `Learner`.

    Notes
    -----
    Zhang, Wang, Yu and Wang, "Subset pursuit for analysis dictionary learning".
    """

    subspace_dim: int | None = None
    _REDUNDANCY = 63 / 49
    _GAMMA = 0.2

    def _check_parameters(self, n_features: int) -> None:
        super()._check_parameters(n_features)
        cosupport_rank(self.subspace_dim, self._n_rows(n_features), n_features)

    def _coder(self) -> Coder:
        return functools.partial(code_smallest, cosupport_rank(self.subspace_dim, *self.components_.shape))

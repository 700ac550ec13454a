"""The supervoxel CRF: its classifiers, and the energy that they define for a scan."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ctcrf.bone.graph_cut import graph_cut
from ctcrf.bone.lessons import Lessons
from ctcrf.bone.methods import Method
from ctcrf.bone.pairwise import PairSvm, split_costs, svm_points
from ctcrf.bone.parsing import Graph
from ctcrf.bone.pooling import pool
from ctcrf.bone.sparse_logistic import SparseLogistic

_PRUNE_BELOW = 0.005
_SUREST = 0.99


@dataclass(frozen=True, eq=False)
class Energy:
    """A scan's CRF. Both kinds of term grow with area, so small and large supervoxels weigh fairly."""

    probability: np.ndarray
    surfaces_mm2: np.ndarray
    pairs: np.ndarray
    costs: np.ndarray

    def solve(self, fixed: Mapping[int, bool] | None = None) -> np.ndarray:
        """Return which supervoxels are bone, given that those in `fixed` are or are not."""
        gain = logit(np.clip(self.probability, 1 - _SUREST, _SUREST)) * self.surfaces_mm2
        decisive = self.costs.sum() + 1
        for node, bone in (fixed or {}).items():
            gain[node] = decisive if bone else -decisive
        return graph_cut(gain, self.pairs, self.costs)


@dataclass(frozen=True, eq=False)
class SupervoxelCrf:
    """The paper's classifiers.

    Attributes:
        single: C1, for the whole body.
        upper: C1U, for head and neck.
        lower: C1L, for the rest.
        prior: Cprior, on position alone; its log-odds are 0 where position says nothing.
        pooling: Cp.
        svm: Cv.
        tau: The dissimilarity above which `svm` takes over from the contrast term.
        prior_weight: How much of the prior's log-odds is added.
        smoothness: The weight of the pairwise terms.
        lessons: What a user's corrections have added.
    """

    single: SparseLogistic
    upper: SparseLogistic
    lower: SparseLogistic
    prior: SparseLogistic
    pooling: SparseLogistic
    svm: PairSvm
    tau: np.ndarray
    prior_weight: np.ndarray
    smoothness: np.ndarray
    lessons: Lessons

    def unary_logit(self, graph: Graph, method: Method) -> np.ndarray:
        """Return each supervoxel's log-odds from its own features and position."""
        if method.zoned:
            odds = np.where(graph.upper, self.upper.logit(graph.features), self.lower.logit(graph.features))
        else:
            odds = self.single.logit(graph.features)
        if method.prior:
            prior = self.prior.logit(graph.position)
            odds = odds + self.prior_weight * prior
            if not method.network:  # The network knows a limb in any pose better than the prior does.
                odds[expit(prior) < _PRUNE_BELOW] = logit(1 - _SUREST)
        return odds + self.lessons.shift(self.single.standardise(graph.features))

    def energy(self, graph: Graph, method: Method) -> Energy:
        """Run the stages of `method`."""
        probability = expit(self.unary_logit(graph, method))
        if not method.context:
            return Energy(probability, graph.surfaces_mm2, graph.pairs[:0], np.zeros(0))
        costs = split_costs(graph, svm_points(graph, probability, self.single), self.svm, float(self.tau))
        pooled = pool(graph, probability, self.pooling)
        return Energy(pooled, graph.surfaces_mm2, graph.pairs, self.smoothness * graph.shared_mm2 * costs)

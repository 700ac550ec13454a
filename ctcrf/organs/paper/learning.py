"""The paper's three models, and how each is learnt from blocks of labelled voxels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ctcrf.boxes import Box
from ctcrf.organs.field import ABSENT, GRADIENT_BINS, Field, ascent_step, softmax
from ctcrf.organs.paper.features import Vocabulary, positions
from ctcrf.organs.paper.mixture import Mixture, monomials
from ctcrf.parallel import over_slabs, thread_map
from ctcrf.progress import Progress, silent

_RIDGE = 1.0
_TABLE_RIDGE = 5.0
_STEPS = 20
_OWN_GAUSSIAN = 3.0
_NEVER = -50.0
_STRIP, _OVERLAP = 50, 3


@dataclass(frozen=True)
class Block:
    """Part of an aligned scan.

    Attributes:
        codes: Each feature's codes, shaped like `hu`.
        classes: Each voxel's class, counted from 0, or ABSENT where it is not labelled.
    """

    hu: np.ndarray
    codes: dict[str, np.ndarray]
    classes: np.ndarray

    @cached_property
    def voxels(self) -> np.ndarray:
        """The flat indices of the labelled voxels."""
        return np.flatnonzero(self.classes != ABSENT)

    def design(self, vocabulary: Vocabulary, features: str) -> sparse.csr_array:
        """Return the indicator functions of the labelled voxels, one row each."""
        return indicators(vocabulary, {f: self.codes[f].take(self.voxels) for f in features})

    def field(self, vocabulary: Vocabulary, classes: int) -> Field:
        """Return the lattice over the labelled voxels."""
        return Field.build(self.hu, vocabulary.span_hu, self.voxels, np.arange(classes))

    def strips(self) -> list["Block"]:
        """Cut into runs of rows, so that several cores can work on one patient."""
        cuts = [np.s_[:, start : start + _STRIP] for start in range(0, self.hu.shape[1], _STRIP)]
        return [self.crop(box) for box in cuts]

    def crop(self, box: Box) -> "Block":
        """Copy a part."""
        codes = {feature: codes[box].copy() for feature, codes in self.codes.items()}
        return Block(self.hu[box].copy(), codes, self.classes[box].copy())

    def truth(self, classes: int) -> np.ndarray:
        """Return the labelled voxels' classes as one-hot rows."""
        return np.eye(classes, dtype=np.float32)[self.classes.take(self.voxels)]


@dataclass(frozen=True)
class Parameters:
    """One trained model.

    Attributes:
        unary: (codes, classes): the score of each code of each feature in turn, for each class.
        table: The pairwise term as `field` defines it; zero for logistic regression.
    """

    unary: np.ndarray
    table: np.ndarray

    @classmethod
    def zeros(cls, codes: int, classes: int) -> "Parameters":
        """Return a model that has learnt nothing."""
        return cls(np.zeros((codes, classes), "f4"), np.zeros((GRADIENT_BINS, classes, classes), "f4"))


def location_prior(vocabulary: Vocabulary, features: str, classes: int) -> Parameters:
    """Return a model that knows only which class each Gaussian belongs to.

    A pair of slices meets few of the Gaussians, and the others' weights stay as they are here.
    """
    owners = np.concatenate(
        [[label] * len(mixture.coefficients) for label, mixture in vocabulary.mixtures.items()]
    )
    parts = [
        _OWN_GAUSSIAN * np.eye(classes)[owners] if f == "L" else np.zeros((vocabulary.size(f), classes))
        for f in features
    ]
    return Parameters(np.vstack(parts).astype(np.float32), Parameters.zeros(0, classes).table)


def indicators(vocabulary: Vocabulary, codes: dict[str, np.ndarray]) -> sparse.csr_array:
    """Return a row for each voxel, with a one at its code of each feature."""
    starts = np.cumsum([0, *map(vocabulary.size, codes)]).tolist()
    columns = np.column_stack(
        [code.ravel().astype("i4") + at for code, at in zip(codes.values(), starts, strict=False)]
    )
    rows = np.arange(0, columns.size + 1, len(codes), dtype="i4")
    return sparse.csr_array((np.ones(columns.size, "f4"), columns.ravel(), rows), (len(columns), starts[-1]))


def fit_logistic(
    design: sparse.csr_array,
    truth: np.ndarray,
    *,
    balanced: bool,
    start: np.ndarray,
    prior: np.ndarray | float = 0,
) -> np.ndarray:
    """Fit multinomial logistic regression by L-BFGS, with a ridge penalty on the distance from `prior`.

    With `balanced`, every class has the same total weight however few voxels it has.
    """
    from scipy.optimize import minimize

    weights = (
        truth @ (len(truth) / truth.shape[1] / np.maximum(truth.sum(0), 1))
        if balanced
        else np.ones(len(truth))
    )
    weights = weights.astype(np.float32)
    scale = 1 / np.sqrt(design.T @ weights / 10 + _RIDGE)[:, None]  # Rare and common codes converge alike.

    def cost(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        unary = scaled.reshape(start.shape) * scale
        chance = softmax(design @ unary.astype(np.float32))
        loss = -(weights * np.log(np.einsum("nc,nc->n", chance, truth) + 1e-30)).sum(dtype=float)
        gradient = design.T @ ((chance - truth) * weights[:, None]) + _RIDGE * (unary - prior)
        return loss + _RIDGE * np.square(unary - prior).sum() / 2, (gradient * scale).ravel()

    best = minimize(
        cost,
        (start / scale).ravel().astype(float),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 50, "ftol": 1e-6},
    )
    return (best.x.reshape(start.shape) * scale).astype(np.float32)


def fit_histograms(
    design: sparse.csr_array, truth: np.ndarray, vocabulary: Vocabulary, features: str
) -> np.ndarray:
    """Return the CRF-MRF's log p(code | class). Location stays zero: its mixtures are the likelihood."""
    counts = np.split(design.T @ truth + 0.1, np.cumsum([vocabulary.size(f) for f in features])[:-1])
    logs = [np.log(count / count.sum(0)) * (f != "L") for f, count in zip(features, counts, strict=True)]
    return np.vstack(logs).astype(np.float32)


def fit_field(
    blocks: Sequence[Block],
    vocabulary: Vocabulary,
    features: str,
    start: Parameters,
    *,
    frozen: bool,
    progress: Progress = silent,
) -> Parameters:
    """Climb the conditional likelihood by gradient steps, with marginals from variational message passing.

    With `frozen`, only the pairwise table is learnt. With no `features` the field is the CRF-MRF's
    p(labels | gradients), and the unary terms play no part.
    """
    unary, table, classes = start.unary, start.table, start.unary.shape[1]
    fields, truths = [b.field(vocabulary, classes) for b in blocks], [b.truth(classes) for b in blocks]
    designs = [block.design(vocabulary, features) for block in blocks] if features else []

    def counts(n: int, marginals: np.ndarray) -> tuple[np.ndarray | float, np.ndarray]:
        return 0.0 if frozen else designs[n].T @ marginals, fields[n].pair_counts(marginals, classes)

    def expected(n: int) -> tuple[np.ndarray | float, np.ndarray]:
        scores = designs[n] @ unary if features else np.zeros_like(truths[n])
        return counts(n, fields[n].marginals(scores, table, 3))

    seen_codes, seen_pairs = _totals(map(counts, range(len(blocks)), truths))
    for step in range(_STEPS):
        progress("Learning the field", step / _STEPS)
        codes, pairs = _totals(thread_map(expected, range(len(blocks))))
        pace = 0.2 * (1 - step / _STEPS)
        table = table + pace * ascent_step(seen_pairs, pairs, table, _TABLE_RIDGE)
        if not frozen:
            unary = (unary + pace * ascent_step(seen_codes, codes, unary - start.unary, _RIDGE)).astype("f4")
    return Parameters(unary, table.astype(np.float32))


def _totals(counts: Iterable[tuple[np.ndarray | float, np.ndarray]]) -> list[np.ndarray]:
    return [np.sum(column, axis=0) for column in zip(*counts, strict=True)]


def fit_on_patient(
    model: str,
    features: str,
    block: Block,
    vocabulary: Vocabulary,
    prior: Parameters,
    last: np.ndarray,
    progress: Progress = silent,
) -> Parameters:
    """Learn from one patient's labels, as in the first two experiments: no balancing, nothing frozen.

    Logistic regression goes on from the unary terms `last`, and keeps to `prior` where labels are silent.
    """
    design, truth = block.design(vocabulary, features), block.truth(prior.unary.shape[1])
    if model == "crf-mrf":
        unary = np.where(truth.any(0), fit_histograms(design, truth, vocabulary, features), prior.unary)
        return fit_field(
            block.strips(), vocabulary, "", Parameters(unary, prior.table), frozen=True, progress=progress
        )
    start = Parameters(
        fit_logistic(design, truth, balanced=False, start=last, prior=prior.unary), prior.table
    )
    return (
        start
        if model == "logreg"
        else fit_field(block.strips(), vocabulary, features, start, frozen=False, progress=progress)
    )


def unary_scores(
    model: str,
    vocabulary: Vocabulary,
    unary: np.ndarray,
    codes: dict[str, np.ndarray],
    slices: Sequence[int],
    further: Mapping[int, Mixture] | None = None,
) -> np.ndarray:
    """Return (voxels, classes) scores for whole slices. `further` locates the user's classes."""
    tables = np.split(unary, np.cumsum([vocabulary.size(feature) for feature in codes])[:-1])
    scores = np.zeros((len(slices), next(iter(codes.values()))[0].size, unary.shape[1]), np.float32)
    mixtures = {**vocabulary.mixtures, **(further or {})}

    def add_up(n: int) -> None:
        for table, planes in zip(tables, codes.values(), strict=True):
            scores[n] += table.take(planes[n].ravel(), axis=0)
        if model == "crf-mrf" and "L" in codes:
            terms = monomials(positions(slices[n]))
            for column in range(unary.shape[1]):
                density = mixtures[column].log_density(terms) if column in mixtures else _NEVER
                scores[n, :, column] += np.maximum(density, _NEVER)

    thread_map(add_up, range(len(slices)))
    return scores.reshape(-1, unary.shape[1])


def beliefs(hu: np.ndarray, vocabulary: Vocabulary, scores: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Run loopy max-product over a block, in overlapping strips, and return (voxels, classes) beliefs."""
    if not table.any():
        return scores
    classes = scores.shape[1]
    scores = scores.reshape(*hu.shape, classes)
    result = np.empty_like(scores)

    def solve(start: int, stop: int) -> None:
        rows = slice(max(start - _OVERLAP, 0), stop + _OVERLAP)
        strip = hu[:, rows]
        field = Field.build(strip, vocabulary.span_hu, np.arange(strip.size), np.arange(classes))
        found = field.max_product(scores[:, rows].reshape(-1, classes), table, 8).reshape(*strip.shape, -1)
        result[:, start:stop] = found[:, start - rows.start : stop - rows.start]

    over_slabs(solve, hu.shape[1], step=_STRIP)
    return result.reshape(-1, classes)

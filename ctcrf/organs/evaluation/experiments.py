"""The paper's three experiments on our scans, and its Tables 1 and 2 beside ours.

Landmarks come from the reference labels, in place of the paper's hand-placed ones. Everything is counted on
the aligned grid and pooled over patients; Dice is per patient, then per organ, as everywhere else.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from threadpoolctl import threadpool_limits

from ctcrf.errors import InputError
from ctcrf.organs.evaluation import tables
from ctcrf.organs.methods import parse_method
from ctcrf.organs.model import OrganModel
from ctcrf.organs.paper import alignment, learning
from ctcrf.organs.paper.features import Vocabulary
from ctcrf.organs.paper.learning import Block, Parameters
from ctcrf.organs.paper.population import (
    INTERACTIVE,
    PaperSettings,
    align_patient,
    fit_population,
    learn_vocabulary,
)
from ctcrf.organs.protocol import copy_slices
from ctcrf.organs.session import segment_organs
from ctcrf.organs.training.fitting import Labelled, load_canonical
from ctcrf.organs.training.folds import FOLDS
from ctcrf.organs.window import CLASSES
from ctcrf.placing import carry
from ctcrf.progress import Progress, silent

Counts = dict[str, list[np.ndarray]]
"""Each method's confusion matrix for each patient."""

_FIRST = {
    "logreg-IL": (96.2, 90.8, 67.4, 68.7, 19.2, 85.5, 71.3, 92.9),
    "logreg-ILA": (95.7, 78.2, 55.6, 65.9, 7.5, 56.2, 59.8, 88.9),
    "logreg-ILH": (97.5, 91.3, 75.0, 75.0, 40.3, 86.5, 77.6, 94.5),
    "logreg-ILAH": (95.6, 81.2, 51.4, 56.6, 8.0, 60.9, 59.0, 89.1),
    "crf-IL": (98.2, 90.5, 72.9, 75.4, 19.7, 89.3, 74.4, 94.9),
    "crf-ILA": (97.3, 79.3, 64.0, 69.3, 12.7, 62.2, 64.1, 90.9),
    "crf-ILH": (98.4, 93.6, 80.5, 78.6, 42.4, 90.3, 80.6, 95.9),
    "crf-ILAH": (96.4, 81.6, 57.7, 61.7, 21.8, 71.6, 65.1, 90.7),
    "crf-mrf-IL": (98.1, 52.4, 0.0, 6.0, 38.8, 0.0, 32.5, 81.8),
}
_THIRD = {
    "logreg-IL": (82.5, 67.8, 63.3, 82.8, 97.9, 84.6, 79.8, 79.9),
    "logreg-IH": (83.8, 78.0, 39.1, 42.5, 50.2, 67.3, 60.1, 81.0),
    "logreg-ILH": (83.1, 75.7, 66.9, 85.5, 89.7, 83.8, 80.7, 81.6),
    "crf-IL": (83.2, 68.6, 63.3, 82.8, 97.7, 84.6, 80.0, 80.6),
    "crf-IH": (83.8, 78.0, 39.1, 42.5, 50.2, 67.3, 60.1, 81.0),
    "crf-ILH": (85.7, 74.9, 64.9, 83.8, 91.9, 78.2, 80.0, 83.4),
}
_CONFUSIONS: dict[str, list[tuple[float, ...]]] = {
    "crf-IL": [
        (98.2, 0.9, 0.2, 0.2, 0.1, 0.2), (9.0, 90.5, 0, 0.2, 0.2, 0.1), (22.0, 0, 72.9, 0, 0, 5.1),
        (15.9, 8.5, 0.2, 75.4, 0, 0), (69.9, 10.4, 0, 0, 19.7, 0), (8.1, 1.1, 1.4, 0, 0, 89.3),
    ],
    "crf-mrf-IL": [
        (98.1, 1.1, 0, 0.2, 0.6, 0), (44.2, 52.4, 0, 2.3, 1.1, 0), (100.0, 0, 0, 0, 0, 0),
        (93.7, 0.4, 0, 6.0, 0, 0), (54.8, 6.2, 0, 0.2, 38.8, 0), (99.9, 0.1, 0, 0, 0, 0),
    ],
}  # fmt: skip
_CLASSES = ["Background", *tables.ORGANS]
_GROUPS, _GROUP = 4, 4


def report_experiments(
    cases: Sequence[Labelled], models: Sequence[OrganModel], progress: Progress = silent
) -> str:
    """Train and test the paper's models fold by fold, with each case's default model beside them."""
    if len(cases) < FOLDS:
        raise InputError(f"The paper's experiments need at least {FOLDS} cases, not {len(cases)}.")
    aligned = lru_cache(16)(lambda n: align_patient(*load_canonical(cases[n]), PaperSettings().range_hu))
    within: Counts = defaultdict(list)
    across: Counts = defaultdict(list)
    for fold in range(FOLDS):
        progress("The paper's experiments", fold / FOLDS)
        others = [n for n in range(len(cases)) if n % FOLDS != fold]
        with threadpool_limits(1):
            vocabulary = learn_vocabulary(aligned, others, INTERACTIVE)
            population = fit_population(aligned, others, PaperSettings(), ("IL", "IH", "ILH"))
        for number in range(fold, len(cases), FOLDS):
            progress("The paper's experiments", (fold + number / len(cases)) / FOLDS)
            hu, truth = aligned(number)
            pair, groups = choose_slices(truth)
            with threadpool_limits(1):
                _within_patient(hu, truth, pair, groups, vocabulary, within)
                codes = population.vocabulary.encode(hu, "ILH", range(len(hu)))
                for name in _THIRD:
                    result = _predict(
                        name, population.vocabulary, population.methods[name], hu, codes, range(len(hu))
                    )
                    across[name].append(tables.confusion(truth, result))
            alone, guided = _default_results(cases[number], models[number], pair)
            across["default"].append(tables.confusion(truth, alone))
            within["default"].append(tables.confusion(truth[groups], guided[groups]))
    return "\n".join(
        [
            _accuracy_table("Table 1a: trained on a pair of the patient's slices", within, _FIRST),
            _accuracy_table("Table 1b: trained on other patients", across, _THIRD),
            *(_confusion_table(name, np.sum(within[name], 0)) for name in _CONFUSIONS),
        ]
    )


def choose_slices(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the adjacent pair that shows all classes best, and four groups of four test slices around it.

    The groups are spread evenly over the slices that remain, so none shares a slice with the pair.
    """
    areas = np.array([np.bincount(plane.ravel(), minlength=CLASSES) for plane in truth])
    first = int(np.log1p(areas[:-1] + areas[1:]).sum(1).argmax())
    starts = np.array([k for k in range(len(truth) - _GROUP + 1) if not first - _GROUP < k < first + 2])
    chosen = starts[((np.arange(_GROUPS) + 0.5) / _GROUPS * len(starts)).astype(int)]
    return np.array([first, first + 1]), chosen[:, None] + np.arange(_GROUP)


def _within_patient(
    hu: np.ndarray,
    truth: np.ndarray,
    pair: np.ndarray,
    groups: np.ndarray,
    vocabulary: Vocabulary,
    counts: Counts,
) -> None:
    """Experiments 1 and 2."""
    block = Block(hu[pair], vocabulary.encode(hu, "ILAH", pair), truth[pair].astype(np.int16))
    codes = [vocabulary.encode(hu, "ILAH", group) for group in groups]
    for name in _FIRST:
        model, features = parse_method(name)
        prior = learning.location_prior(vocabulary, features, CLASSES)
        parameters = learning.fit_on_patient(model, features, block, vocabulary, prior, prior.unary)
        results = [
            _predict(name, vocabulary, parameters, hu[g], c, g.tolist())
            for g, c in zip(groups, codes, strict=True)
        ]
        counts[name].append(tables.confusion(truth[groups], np.array(results)))


def _predict(
    name: str,
    vocabulary: Vocabulary,
    parameters: Parameters,
    hu: np.ndarray,
    codes: dict[str, np.ndarray],
    slices: Sequence[int],
) -> np.ndarray:
    model, features = parse_method(name)
    used = {feature: codes[feature] for feature in features}
    scores = learning.unary_scores(model, vocabulary, parameters.unary, used, slices)
    return learning.beliefs(hu, vocabulary, scores, parameters.table).argmax(1).reshape(hu.shape)


def _default_results(case: Labelled, model: OrganModel, pair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the default's aligned result with no labels, and with the slices nearest to the pair."""
    ct, labels = load_canonical(case)
    truth = ct.with_array(labels)
    grid = alignment.aligned_grid(alignment.find_landmarks(ct, truth))
    centres = ct.to_index(grid.to_world([[k, *np.array(grid.shape[1:]) / 2] for k in pair]))
    drawn = copy_slices(truth, np.rint(centres[:, 0]).astype(int).clip(0, len(labels) - 1))
    alone, guided = (carry(segment_organs(ct, slices=slices, model=model), grid) for slices in (None, drawn))
    return alone, guided


def _accuracy_table(title: str, counts: Counts, published: Mapping[str, Sequence[float]]) -> str:
    rows = []
    for name, matrices in counts.items():
        dice = tables.mean(tables.mean([tables.dice_by_organ(matrix) for matrix in matrices]))
        rows.append(
            [name, *_beside(tables.accuracies(np.sum(matrices, 0)), published.get(name)), f"{dice:.3f}"]
        )
    return tables.table(
        f"{title}. Accuracy in per cent, ours (the paper's)", ["Method", *_CLASSES, "ACA", "PA", "Dice"], rows
    )


def _confusion_table(name: str, counts: np.ndarray) -> str:
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    rows = [[title, *_beside(shares[n], _CONFUSIONS[name][n])] for n, title in enumerate(_CLASSES)]
    return tables.table(
        f"Table 2: confusion of {name} in per cent, ours (the paper's)",
        ["True, predicted as", *_CLASSES],
        rows,
    )


def _beside(ours: np.ndarray, published: Sequence[float] | None) -> list[str]:
    texts = tables.figures(ours, 1)
    return (
        [f"{text} ({value:.1f})" for text, value in zip(texts, published, strict=True)]
        if published
        else texts
    )

"""Learning the default method's unary and pairwise terms from finished patients. Needs no PyTorch."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from ctcrf.grid import resize
from ctcrf.organs.annotation import Known
from ctcrf.organs.default import DefaultSegmenter, Weights, open_field
from ctcrf.organs.evidence import Evidence
from ctcrf.organs.field import GRADIENT_BINS, Field, ascent_step
from ctcrf.organs.guidance import FEATURES, Guidance
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.network import SURE, OrganMap
from ctcrf.organs.perceptron import Perceptron
from ctcrf.organs.training.simulate import STYLES, add_slips, simulate
from ctcrf.organs.window import CLASSES, HIGH_HU, LOW_HU
from ctcrf.progress import Progress, silent
from ctcrf.structures import PAINTED_BACKGROUND

_ROWS = 1_500_000
_LABELLINGS = 180
_UNSEEN_SHARE = 0.2
_ROUNDS_PER_VARIANT = 4
_TRIMMED_SHARE = 0.12
_PRIOR_PATIENTS = 4
_TABLE_STEPS = 25


@dataclass(frozen=True)
class Patient:
    """A finished patient: the lattice, the true labels on it, and a network's output."""

    lattice: Lattice
    truth: np.ndarray
    organs: OrganMap

    @classmethod
    def of(cls, lattice: Lattice, labels: np.ndarray, organs: OrganMap) -> "Patient":
        """Take labels on the canonical scan's grid."""
        truth = lattice.coarsen(Known(np.where(labels > 0, labels, np.uint8(PAINTED_BACKGROUND)))).labels
        return cls(lattice, np.where(truth == PAINTED_BACKGROUND, np.uint8(0), truth), organs)


def untrained(seed: int = 0) -> Weights:
    """Return random weights that have seen no patient."""
    perceptron = Perceptron.random(FEATURES, np.random.default_rng(seed))
    return Weights(perceptron, np.zeros((GRADIENT_BINS, CLASSES, CLASSES), np.float32), 0)


def collect_examples(patient: Patient, number: int, patients: int, progress: Progress = silent) -> np.ndarray:
    """Simulate users on patient `number` of `patients`, and return rows for `Perceptron.trained`.

    The more patients there are, the fewer rows each gives. Some organs are hidden from the network, so that
    the perceptron also learns to follow structures that only the user knows.
    """
    rng = np.random.default_rng(number)
    rounds = int(np.clip(_LABELLINGS // patients, 2, len(STYLES)))
    rows = min(_ROWS // (patients * rounds * (CLASSES - 1)) + 1, 2500)
    seen: dict[int, Evidence] = {}
    tables = [np.empty((0, FEATURES + 2), np.float32)]
    original = patient
    for turn in range(rounds):
        if turn % _ROUNDS_PER_VARIANT == _ROUNDS_PER_VARIANT - 1:
            patient, seen = _varied(original, rng), {}
        progress("Simulating users", turn / rounds)
        style, count = STYLES[(number * rounds + turn) % len(STYLES)]
        truth = _trimmed(patient.truth, rng) if count >= 4 and style != "strokes" else patient.truth
        known = simulate(truth, patient.lattice.spacing, style, count, rng)
        if style != "none":
            add_slips(known.labels, truth, patient.lattice.spacing, rng)
        hidden = (rng.random(CLASSES) < _UNSEEN_SHARE) & (style != "none")
        values = np.where(hidden[:, None, None, None], np.float32(-SURE), patient.organs.values)
        organs = replace(patient.organs, values=values)
        for label, box in DefaultSegmenter(patient.lattice, organs, untrained()).boxes(known).items():
            if label >= CLASSES or hidden[label]:
                evidence = Evidence(patient.lattice, organs, label, box)
            elif label in seen and seen[label].box == box:
                evidence = seen[label]
            else:
                evidence = seen[label] = Evidence(patient.lattice, organs, label, box)
            tables.append(_rows(Guidance(evidence, known.crop(box)), truth[box] == label, rows, rng))
    return np.concatenate(tables)


def _trimmed(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cut a side off some organs, to teach the perceptron to obey labels where the network is sure."""
    truth = truth.copy()
    for label in np.flatnonzero(rng.random(CLASSES - 1) < _TRIMMED_SHARE) + 1:
        if len(voxels := np.argwhere(truth == label)):
            reach = voxels @ (rng.normal(size=3) * [0.5, 1, 1])
            truth[*voxels[reach > np.quantile(reach, rng.uniform(0.6, 0.9))].T] = 0
    return truth


def _varied(patient: Patient, rng: np.random.Generator) -> Patient:
    """Return the patient with other contrast and noise, and with a network that errs in other places."""
    lattice, hu = copy(patient.lattice), patient.lattice.ct.array
    knots = [LOW_HU, 0, HIGH_HU]
    hu = np.interp(hu, knots, [LOW_HU, 0, rng.uniform(0.25, 1.2) * HIGH_HU]).astype(np.float32)
    hu += (hu > LOW_HU) * rng.uniform(0, 25) * (rng.random(hu.shape, np.float32) - 0.5)
    lattice.ct = lattice.ct.with_array(hu.clip(LOW_HU, HIGH_HU).astype(np.float32))
    values = patient.organs.values.copy()
    for odds in values[1:]:
        ripple = resize(rng.normal(0, rng.uniform(0, 2.5), np.array(odds.shape) // 8 + 1), odds.shape)
        odds += ripple * (1 - (odds / SURE) ** 2)
    return Patient(lattice, patient.truth, replace(patient.organs, values=values.clip(-SURE, SURE)))


def _rows(guidance: Guidance, truth: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample open voxels, hard ones more often, with weights that undo this and favour small organs."""
    voxels, evidence = guidance.open_voxels(), guidance.evidence
    hard = truth != (evidence.logit > 0)
    for axis in range(3):
        hard |= (truth != np.roll(truth, 1, axis)) | (truth != np.roll(truth, -1, axis))
    chance = np.where(hard.take(voxels), 1, 0.2)
    chance = np.minimum(chance * count / max(chance.sum(), 1), 1)
    chosen = rng.random(len(voxels)) < chance
    voxel_ml = np.prod(evidence.spacing) / 1000
    size_ml = max(np.count_nonzero(truth), np.count_nonzero(evidence.logit > 0)) * voxel_ml
    weights = count * voxel_ml / (size_ml + 20) ** 0.8 / chance[chosen] * (1 if evidence.found else 0.3)
    voxels = voxels[chosen]
    return np.column_stack([guidance.features(voxels).T, truth.take(voxels), weights]).astype(np.float32)


def fit_weights(
    start: Weights, examples: list[np.ndarray], patients: Iterable[Patient], progress: Progress = silent
) -> Weights:
    """Train the perceptron on each patient's examples, then the pairwise table on a few `patients`.

    Trained weights are only moved towards the new ones, further the more patients there are, so that a few
    patients do not undo what earlier ones taught.
    """
    rng, rows = np.random.default_rng(0), np.concatenate(examples)
    if not len(rows):
        return start
    steps, rate = int(np.clip(len(rows) // 100, 1000, 12000)), 1e-3 if start.patients else 4e-3
    new = start.perceptron.trained(rows, steps, rate, rng, progress)
    share = len(examples) / (len(examples) + min(start.patients, _PRIOR_PATIENTS))
    layers = [
        old + share * (layer - old) for old, layer in zip(start.perceptron.layers, new.layers, strict=True)
    ]
    weights = Weights(Perceptron(layers), start.table, start.patients + len(examples))
    table = _fit_table(start.table, [_field(patient, weights, rng) for patient in patients])
    return Weights(weights.perceptron, start.table + share * (table - start.table), weights.patients)


def _field(
    patient: Patient, weights: Weights, rng: np.random.Generator
) -> tuple[Field, np.ndarray, np.ndarray]:
    """Return a field over five organs as prediction meets it, its unary scores, and its true marginals."""
    truth = np.where(patient.truth < CLASSES, patient.truth, np.uint8(0))
    known = simulate(truth, patient.lattice.spacing, "even", int(rng.integers(8)), rng)
    prediction = DefaultSegmenter(patient.lattice, patient.organs, weights).unary_prediction(known)
    field, scores, voxels = open_field(prediction)
    second = truth[prediction.box].take(voxels) == field.choices[:, 1]
    return field, scores, np.column_stack([~second, second])


def _fit_table(table: np.ndarray, fields: list[tuple[Field, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Climb the likelihood with the unary terms frozen, as in the paper's third experiment."""
    observed = sum((field.pair_counts(truth, CLASSES) for field, _, truth in fields), np.zeros(table.shape))
    for _ in range(_TABLE_STEPS):
        counts = (field.pair_counts(field.marginals(scores, table), CLASSES) for field, scores, _ in fields)
        table = table + 0.3 * ascent_step(observed, sum(counts, np.zeros(table.shape)), table, 100)
    return table.astype(np.float32)

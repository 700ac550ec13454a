"""The default method: the lattice CRF, with unary terms from network, geodesic and shape evidence."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from ctcrf.archive import Arrays
from ctcrf.boxes import Box, bounding_box, union, within
from ctcrf.organs.annotation import Known
from ctcrf.organs.evidence import Evidence
from ctcrf.organs.field import GRADIENT_BINS, Field
from ctcrf.organs.guidance import APPEARANCE_WEIGHTS, FEATURES, Guidance
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.network import OrganMap
from ctcrf.organs.perceptron import Perceptron
from ctcrf.organs.prediction import CERTAIN, Prediction
from ctcrf.organs.window import CLASSES, HIGH_HU, LOW_HU
from ctcrf.parallel import thread_map
from ctcrf.progress import Progress, silent
from ctcrf.structures import PAINTED_BACKGROUND

_MARGIN_MM = 10.0
_UNFORESEEN_MARGIN_MM = 36.0
_OPEN_LEAD = 3.0
_CHUNK = 8192


@dataclass(frozen=True)
class Weights:
    """What the default method has learnt.

    Attributes:
        perceptron: The unary term, which all structures share.
        table: The pairwise term of background and organs, as `field` defines it.
        patients: How many patients it has learnt from.
    """

    perceptron: Perceptron
    table: np.ndarray
    patients: int

    def to_arrays(self) -> Arrays:
        """Return what a file holds."""
        layers = {f"layer{n}": layer for n, layer in enumerate(self.perceptron.layers)}
        return {**layers, "table": self.table, "patients": np.array(self.patients)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Weights":
        """Undo `to_arrays`. Arrays that do not fit raise ValueError."""
        perceptron = Perceptron([arrays[f"layer{n}"].astype(np.float32) for n in range(3)])
        perceptron(np.zeros((FEATURES, 1), np.float32)).item()
        return cls(
            perceptron, arrays["table"].reshape(GRADIENT_BINS, CLASSES, CLASSES), int(arrays["patients"])
        )

    def table_for(self, labels: int) -> np.ndarray:
        """Extend the table to further labels, whose edges cost what those of organs do on average."""
        same = np.diagonal(self.table, axis1=1, axis2=2)[:, 1:].mean(1)
        across = (self.table[:, 0, 1:] + self.table[:, 1:, 0]).mean(1) / 2
        table = np.where(np.eye(max(labels, CLASSES), dtype=bool), same[:, None, None], across[:, None, None])
        table[:, :CLASSES, :CLASSES] = self.table
        return table


@dataclass(frozen=True)
class _Structure:
    """One structure's log-odds in its box, and what they were computed from."""

    evidence: Evidence
    known: Known
    appearance: np.ndarray
    scores: np.ndarray


class DefaultSegmenter:
    """One patient's state. An update recomputes only the structures near which the labels have changed."""

    def __init__(self, lattice: Lattice, organs: OrganMap, weights: Weights) -> None:
        self.lattice, self.organs, self.weights = lattice, organs, weights
        self._found = {label: organs.extent(organs.values[label] > -2.5) for label in range(1, CLASSES)}
        self._structures: dict[int, _Structure] = {}
        self._appearance: dict[int, np.ndarray] = {}

    @property
    def state(self) -> Arrays:
        """What has been learnt about this patient. Set it to go on from there."""
        return {str(label): weights for label, weights in self._appearance.items()}

    @state.setter
    def state(self, arrays: Arrays) -> None:
        self._appearance = {int(name): array.reshape(APPEARANCE_WEIGHTS) for name, array in arrays.items()}

    def update(self, known: Known, progress: Progress = silent) -> Prediction:
        """Retrain on labels on the lattice, and predict."""
        progress("Learning from the labels", 0.0)
        prediction = self.unary_prediction(known)
        progress("Solving the field", 0.8)
        field, scores, voxels = open_field(prediction)
        labels = max(self._structures, default=0) + 1
        beliefs = field.max_product(scores, self.weights.table_for(labels))
        second = beliefs[:, 1] > beliefs[:, 0]
        turned = voxels[second]
        prediction.rivals.flat[turned], prediction.labels.flat[turned] = field.choices[second].T
        prediction.lead.flat[turned] = 0.2
        for structure in self._structures.values():
            _drop_islands(prediction, structure)
            _fill_cavities(prediction, structure)
        return prediction

    def unary_prediction(self, known: Known) -> Prediction:
        """Retrain, and rank each voxel's labels by the unary terms alone."""
        boxes = self.boxes(known)
        structures = thread_map(lambda label: self._structure(label, boxes[label], known), boxes)
        self._structures = dict(zip(boxes, structures, strict=True))
        self._appearance = {label: structure.appearance for label, structure in self._structures.items()}
        return _rank(self.lattice, structures) if structures else Prediction.empty(self.lattice)

    def boxes(self, known: Known) -> dict[int, Box]:
        """Return where each structure may be: around the network's find, and well around other labels."""
        drawn = dict(enumerate(ndimage.find_objects(known.labels, PAINTED_BACKGROUND - 1), 1))
        result = {}
        for label, extent in drawn.items():
            found = self._found.get(label)
            parts = [self.lattice.grow(found, _MARGIN_MM)] if found else []
            if extent and (
                beyond := _beyond(known.labels, label, extent, found and self.lattice.grow(found, 3))
            ):
                parts.append(self.lattice.grow(beyond, _UNFORESEEN_MARGIN_MM))
            if parts:
                result[label] = union(parts)
        return result

    def _structure(self, label: int, box: Box, everywhere: Known) -> _Structure:
        known, last = everywhere.crop(box), self._structures.get(label)
        if last and last.evidence.box == box and last.known.equals(known):
            return last
        evidence = (
            last.evidence
            if last and last.evidence.box == box
            else Evidence(self.lattice, self.organs, label, box)
        )
        guidance = Guidance(evidence, known, self._appearance.get(label))
        is_inside = np.where(known.labels > 0, guidance.own, evidence.logit > 0)
        scores = np.where(is_inside, np.float32(CERTAIN), np.float32(-CERTAIN))
        voxels = guidance.open_voxels()
        for start in range(0, len(voxels), _CHUNK):
            chunk = voxels[start : start + _CHUNK]
            scores.ravel()[chunk] = self.weights.perceptron(guidance.features(chunk))
        odds = scores.take(voxels)
        scores.ravel()[voxels] = np.clip(
            odds + _dice_bias(odds, int(np.count_nonzero(scores > 0))), 1 - CERTAIN, CERTAIN - 1
        )
        return _Structure(evidence, known, guidance.weights, scores)


def _dice_bias(odds: np.ndarray, size: int) -> float:
    """Return the shift of a structure's log-odds that makes its expected Dice largest.

    A voxel is worth including if its probability exceeds half of that Dice, so a doubtful structure grows.
    """
    errors = expit(-np.abs(odds))
    overlap, missed = size - errors[odds > 0].sum(), errors[odds <= 0].sum()
    return -float(logit(max(overlap / (size + overlap + missed + 1), 0.3)))


def open_field(prediction: Prediction) -> tuple[Field, np.ndarray, np.ndarray]:
    """Return the field over the voxels in doubt, each between its two best labels; its scores; its voxels."""
    lattice, voxels = prediction.lattice, np.flatnonzero(prediction.lead < _OPEN_LEAD)
    choices = np.column_stack([prediction.labels.take(voxels), prediction.rivals.take(voxels)])
    hu = lattice.ct.array[prediction.box]
    field = Field.build(hu, HIGH_HU - LOW_HU, voxels, choices, prediction.labels, 2 / lattice.spacing)
    return field, np.outer(prediction.lead.take(voxels), np.array([0, -1], np.float32)), voxels


def _rank(lattice: Lattice, structures: list[_Structure]) -> Prediction:
    """Find each voxel's two best labels. Background scores 0."""
    result = Prediction.empty(lattice, lattice.grow(union(s.evidence.box for s in structures), 1))
    best = np.zeros_like(result.lead)
    for structure in structures:
        scores = _yielding(structure, structures)
        some = scores > -CERTAIN
        at, score = within(structure.evidence.box, result.box), scores[some]
        top, label, rival, lead = (
            array[at][some] for array in (best, result.labels, result.rivals, result.lead)
        )
        wins, gap = score > top, np.abs(score - top)
        second = wins | (gap < lead)
        result.rivals[at][some] = np.where(wins, label, np.where(second, structure.evidence.label, rival))
        result.labels[at][some] = np.where(wins, structure.evidence.label, label)
        result.lead[at][some], best[at][some] = np.where(second, gap, lead), np.maximum(top, score)
    return result


def _yielding(organ: _Structure, structures: list[_Structure]) -> np.ndarray:
    """Return scores that give way to any of the user's structures that was drawn inside this organ."""
    scores = organ.scores
    for inner in structures if organ.evidence.found else []:
        label = inner.evidence.label
        if label < CLASSES:
            continue
        inside = np.count_nonzero(organ.evidence.logit[organ.known.labels == label] > 0)
        if inside > 0.3 * np.count_nonzero(inner.known.labels == label):
            pairs = zip(organ.evidence.box, inner.evidence.box, strict=True)
            shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
            scores, at = scores.copy(), within(shared, organ.evidence.box)
            scores[at] = np.minimum(scores[at], -inner.scores[within(shared, inner.evidence.box)])
    return scores


def _drop_islands(prediction: Prediction, structure: _Structure) -> None:
    """Keep the pieces that the user has marked and, of an organ that the network found, the large ones."""
    label, at = structure.evidence.label, within(structure.evidence.box, prediction.box)
    mask = prediction.labels[at] == label
    pieces, count = ndimage.label(mask)
    sizes = np.bincount(pieces[mask], minlength=count + 1)
    keep = (sizes >= 0.15 * sizes.max()) & structure.evidence.found
    keep[0] = keep[pieces[structure.known.labels == label]] = True
    if not keep.all():
        dropped = ~keep[pieces]
        prediction.labels[at][dropped], prediction.rivals[at][dropped] = 0, label


def _fill_cavities(prediction: Prediction, structure: _Structure) -> None:
    """Count a lesion that an organ encloses as part of it, unless the user has labelled it otherwise."""
    at = within(structure.evidence.box, prediction.box)
    labels = prediction.labels[at]
    if not structure.evidence.found:
        return
    pieces, count = ndimage.label(labels != structure.evidence.label)
    faces = [pieces.take([0, -1], axis).ravel() for axis in range(3)]
    enclosed = np.ones(count + 1, bool)
    enclosed[np.concatenate([[0], *faces, pieces[structure.known.labels > 0]])] = False
    if enclosed.any():
        filled = enclosed[pieces] & (labels == 0)
        labels[filled], prediction.rivals[at][filled] = structure.evidence.label, 0


def _beyond(labels: np.ndarray, label: int, extent: Box, found: Box | None) -> Box | None:
    """Return the box around the voxels of `label`, all within `extent`, that lie outside `found`."""
    mask = labels[extent] == label
    if found:
        mask[tuple(slice(max(s.start, 0), max(s.stop, 0)) for s in within(found, extent))] = False
    box = bounding_box(mask)
    return box and tuple(slice(a.start + b.start, a.stop + b.start) for a, b in zip(box, extent, strict=True))

"""One patient under one of the paper's models."""

import numpy as np

from ctcrf.archive import Arrays
from ctcrf.boxes import CORNERS
from ctcrf.errors import InputError
from ctcrf.organs.annotation import Known
from ctcrf.organs.field import ABSENT
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.methods import parse_method
from ctcrf.organs.paper import alignment, learning
from ctcrf.organs.paper.learning import Block, Parameters
from ctcrf.organs.paper.mixture import Mixture
from ctcrf.organs.paper.population import Population
from ctcrf.organs.prediction import CERTAIN, Prediction
from ctcrf.organs.window import CLASSES
from ctcrf.parallel import over_slabs
from ctcrf.placing import carry
from ctcrf.progress import Progress, part, silent
from ctcrf.structures import PAINTED_BACKGROUND
from ctcrf.volume import Volume

_MOST_LABELS = 16
_TRAINING_VOXELS = 200_000
_CONSTRAINT = 1e3


class PaperSegmenter:
    """Predicts with the population's parameters until there are labels, and then learns from those.

    Attributes:
        parameters: Those of the last update, with a class for each of `labels`.
        labels: Background, the five organs and the user's structures.
    """

    def __init__(
        self, ct: Volume, lattice: Lattice, landmarks: np.ndarray, population: Population, method: str
    ) -> None:
        self.lattice, self.vocabulary = lattice, population.vocabulary
        self.model, self.features = parse_method(method)
        self.name = f"{self.model}-{self.features}"
        if self.name not in population.methods:
            raise InputError(f"This model was not trained for the method {self.name}.")
        self.parameters = self._prior = population.methods[self.name]
        self.labels = list(range(CLASSES))
        self.grid = alignment.aligned_grid(landmarks)
        self.hu = alignment.align(ct, self.grid, self.vocabulary.range_hu)
        self.codes = self.vocabulary.encode(self.hu, self.features, range(len(self.hu)))

    @property
    def state(self) -> Arrays:
        """What has been learnt about this patient. Set it to go on from there."""
        return {
            "labels": np.array(self.labels),
            "unary": self.parameters.unary,
            "table": self.parameters.table,
        }

    @state.setter
    def state(self, arrays: Arrays) -> None:
        same_model = arrays["unary"].shape == (len(self._prior.unary), len(arrays["labels"]))
        if same_model:
            self.labels = arrays["labels"].tolist()
            self.parameters = Parameters(arrays["unary"], arrays["table"])

    def update(self, known: Known, progress: Progress = silent) -> Prediction:
        """Retrain on labels on the lattice, and predict."""
        drawn = self._aligned(known.labels)
        labels = [
            *range(CLASSES),
            *(n for n in np.unique(drawn[drawn >= CLASSES]).tolist() if n != PAINTED_BACKGROUND),
        ]
        if len(labels) > _MOST_LABELS:
            raise InputError(
                f"The paper's models take at most {_MOST_LABELS - CLASSES} further structures. "
                "Use the default method."
            )
        lookup = np.full(256, ABSENT, np.int16)
        lookup[[PAINTED_BACKGROUND, *labels[1:]]] = range(len(labels))
        classes = lookup[drawn]
        parameters = self._retrained(classes, labels, part(progress, 0, 0.4)) if drawn.any() else self._prior
        self.parameters, self.labels = parameters, labels
        progress("Solving the field", 0.4)
        further = {
            n: Mixture.around(np.argwhere(classes == n) / self.hu.shape) for n in range(CLASSES, len(labels))
        }
        scores = learning.unary_scores(
            self.model, self.vocabulary, parameters.unary, self.codes, range(len(self.hu)), further
        )
        fixed = np.flatnonzero(drawn)
        scores[fixed, classes.take(fixed)] += _CONSTRAINT
        return self._on_lattice(learning.beliefs(self.hu, self.vocabulary, scores, parameters.table))

    def _aligned(self, known: np.ndarray) -> np.ndarray:
        """Carry labels to the working grid, losing none that falls between its voxels."""
        if not known.any():
            return self.grid.array
        drawn, voxels = carry(self.lattice.ct.with_array(known), self.grid), np.argwhere(known)
        places = np.rint(self.grid.to_index(self.lattice.ct.to_world(voxels))).astype(int)
        inside = ((places >= 0) & (places < drawn.shape)).all(1)
        at = tuple(places[inside].T)
        drawn[at] = np.where(drawn[at] > 0, drawn[at], known[tuple(voxels[inside].T)])
        return drawn

    def _retrained(self, classes: np.ndarray, labels: list[int], progress: Progress) -> Parameters:
        """Fit on the labelled voxels; on strips of them if they are very many."""
        stride = np.count_nonzero(classes != ABSENT) // _TRAINING_VOXELS + 1
        classes = np.where(np.arange(classes.shape[1])[:, None] // 4 % stride == 0, classes, ABSENT)
        extra = len(labels) - CLASSES
        source = [*range(CLASSES), *[0] * extra]  # The user's structures start out as unlikely background.
        unary = self._prior.unary[:, source] - np.float32(np.arange(len(labels)) >= CLASSES)
        prior = Parameters(unary, np.pad(self._prior.table, [(0, 0), (0, extra), (0, extra)]))
        last = self.parameters.unary if labels == self.labels else unary
        block = Block(self.hu, self.codes, classes)
        return learning.fit_on_patient(
            self.model, self.features, block, self.vocabulary, prior, last, progress
        )

    def _on_lattice(self, beliefs: np.ndarray) -> Prediction:
        ct, names = self.lattice.ct, np.array(self.labels, np.uint8)
        corners = ct.to_index(self.grid.to_world(CORNERS * self.grid.shape))
        low = np.clip(corners.min(0), 0, np.array(ct.shape) - 1).astype(int)
        box = tuple(map(slice, low.tolist(), corners.max(0).clip(low + 1).astype(int).tolist()))
        result = Prediction.empty(self.lattice, self.lattice.grow(box, 1))
        numbers = self.grid.with_array(np.arange(len(beliefs), dtype=np.int32).reshape(self.grid.shape))

        def rank(start: int, stop: int) -> None:
            at = carry(numbers, ct.crop(result.box).crop(np.s_[start:stop, :, :]), outside=-1)
            inside = at >= 0
            scores, rows = beliefs.take(at[inside], axis=0), np.arange(np.count_nonzero(inside))
            best = scores.argmax(1)
            top, scores[rows, best] = scores[rows, best], -np.inf
            second = scores.argmax(1)
            result.labels[start:stop][inside], result.rivals[start:stop][inside] = names[best], names[second]
            result.lead[start:stop][inside] = np.minimum(top - scores[rows, second], CERTAIN)

        over_slabs(rank, len(result.labels))
        return result

"""The paper's models trained across patients, as in its third experiment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ctcrf.archive import Arrays, prefixed, under
from ctcrf.organs.field import GRADIENT_BINS
from ctcrf.organs.methods import FEATURE_SETS
from ctcrf.organs.paper import alignment, features
from ctcrf.organs.paper.features import Vocabulary
from ctcrf.organs.paper.learning import Block, Parameters, fit_field, fit_histograms, fit_logistic
from ctcrf.organs.paper.mixture import Mixture, choose_mixture
from ctcrf.organs.window import CLASSES, HIGH_HU, LOW_HU
from ctcrf.placing import carry
from ctcrf.progress import Progress, part, silent
from ctcrf.volume import Volume

Aligned = tuple[np.ndarray, np.ndarray]
"""A scan's HU and labels on the working grid."""
_CELL = np.array([3, 8, 6])
_DESCRIPTORS = 3000
_VOXELS = 15_000
_BLOCKS, _BLOCK = 100, (4, 28, 28)


@dataclass(frozen=True)
class PaperSettings:
    """The sizes of the features. The defaults are the third experiment's, in our narrower range of HU.

    Attributes:
        gaussians: For each class, the numbers of Gaussians among which validation patients choose. The
            first is used if there are too few patients for that.
    """

    range_hu: tuple[float, float] = (LOW_HU, HIGH_HU)
    bins: int = 100
    gaussians: tuple[tuple[int, ...], ...] = (
        (30, 11),
        (20, 6, 12),
        (5, 2, 3),
        (3, 2, 5),
        (2, 1, 3),
        (7, 3, 5),
    )
    diagonal: bool = False
    appearance_words: int = 180
    hog_words: int = 800


INTERACTIVE = PaperSettings(
    bins=50, gaussians=((11,), (6,), (3,), (3,), (3,), (5,)), diagonal=True, hog_words=120
)
"""The settings of the first two experiments."""


@dataclass(frozen=True)
class Population:
    """A vocabulary, and the parameters of each method by its name."""

    vocabulary: Vocabulary
    methods: dict[str, Parameters]

    def to_arrays(self) -> Arrays:
        """Return what a file holds."""
        words = self.vocabulary
        arrays = {
            "intensity": np.array([*words.range_hu, words.bins]),
            "patches": words.patches,
            "hogs": words.hogs,
        }
        arrays |= prefixed(
            "mixture", {str(label): mixture.coefficients for label, mixture in words.mixtures.items()}
        )
        arrays |= prefixed("unary", {name: parameters.unary for name, parameters in self.methods.items()})
        return arrays | prefixed(
            "table", {name: parameters.table for name, parameters in self.methods.items()}
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Population":
        """Undo `to_arrays`. Arrays that do not fit raise ValueError."""
        low, high, bins = arrays["intensity"].tolist()
        mixtures = {
            int(label): Mixture(array.reshape(-1, 10)) for label, array in under("mixture", arrays).items()
        }
        words = Vocabulary(
            (low, high),
            int(bins),
            mixtures,
            arrays["patches"].reshape(-1, 25),
            arrays["hogs"].reshape(-1, 90),
        )
        methods = {
            name: Parameters(
                unary.reshape(sum(map(words.size, name.rpartition("-")[2])), CLASSES),
                arrays[f"table/{name}"].reshape(GRADIENT_BINS, CLASSES, CLASSES),
            )
            for name, unary in under("unary", arrays).items()
        }
        return cls(words, methods)


def align_patient(ct: Volume, labels: np.ndarray, range_hu: tuple[float, float]) -> Aligned:
    """Align a canonical scan and its five organs by the landmarks that those labels imply."""
    organs = ct.with_array(np.where(labels < CLASSES, labels, np.uint8(0)))
    grid = alignment.aligned_grid(alignment.find_landmarks(ct, organs))
    return alignment.align(ct, grid, range_hu), carry(organs, grid)


def learn_vocabulary(
    patient: Callable[[int], Aligned], numbers: Sequence[int], settings: PaperSettings
) -> Vocabulary:
    """Learn locations and codebooks from some patients, of whom every fifth validates the mixtures."""
    rng, count = np.random.default_rng(0), len(numbers)
    cells = np.array(alignment.SHAPE) // _CELL
    occupancy = np.zeros((2, CLASSES, *cells), np.int64)
    samples: dict[int, list[np.ndarray]] = {}
    for number in range(count):
        hu, labels = patient(numbers[number])
        hogs = np.stack([features.hog(plane) for plane in hu[::3]])
        padded = np.pad(hu[::3], [(0, 0), (2, 2), (2, 2)], "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, (features.PATCH,) * 2, (1, 2))
        for label in range(CLASSES):
            occupancy[int(number % 5 == 4), label] += (
                (labels == label).reshape(np.ravel([cells, _CELL], "F")).sum((1, 3, 5))
            )
            if len(voxels := np.argwhere(labels[::3] == label)):
                k, j, i = rng.choice(voxels, _DESCRIPTORS * (3 if label == 0 else 1) // count + 1).T
                block = hogs[k, j // features.HOG_STEP, i // features.HOG_STEP]
                samples.setdefault(label, []).append(np.hstack([windows[k, j, i].reshape(len(k), -1), block]))
    sizes = occupancy.sum((0, 2, 3, 4))
    joined = {label: np.vstack(rows) for label, rows in sorted(samples.items())}
    mixtures = {
        n: choose_mixture(occupancy[0, n], occupancy[1, n], settings.gaussians[n], settings.diagonal)
        for n in joined
    }
    patches = features.learn_words(
        {n: rows[:, :25] for n, rows in joined.items()}, sizes, settings.appearance_words
    )
    hogs = features.learn_words({n: rows[:, 25:] for n, rows in joined.items()}, sizes, settings.hog_words)
    return Vocabulary(settings.range_hu, settings.bins, mixtures, patches, hogs)


def fit_population(
    patient: Callable[[int], Aligned],
    numbers: Sequence[int],
    settings: PaperSettings,
    feature_sets: Sequence[str] = FEATURE_SETS,
    progress: Progress = silent,
) -> Population:
    """Train class-balanced logistic regression and, with its weights frozen, the CRF; also the CRF-MRF.

    A fixed number of voxels and of small blocks is drawn from the patients, however many there are.
    """
    progress("Learning the paper's features", 0.0)
    words, count = learn_vocabulary(patient, numbers, settings), len(numbers)
    rng, needed = np.random.default_rng(0), "".join(sorted(set("".join(feature_sets))))
    samples: list[Block] = []
    blocks: list[Block] = []
    for number in range(count):
        progress("Learning the paper's features", 0.2 + 0.3 * number / count)
        hu, labels = patient(numbers[number])
        scan = Block(hu, words.encode(hu, needed, range(len(hu))), labels.astype(np.int16))
        samples.append(_sample_voxels(scan, _VOXELS // count + 1, rng))
        blocks += [_sample_block(scan, rng) for _ in range((number + 1) * _BLOCKS // count - len(blocks))]
    truth, methods = np.vstack([sample.truth(CLASSES) for sample in samples]), {}
    flat = fit_field(blocks, words, "", Parameters.zeros(0, CLASSES), frozen=True).table
    for number, name in enumerate(feature_sets):
        stage = part(
            progress, 0.5 + 0.5 * number / len(feature_sets), 0.5 + 0.5 * (number + 1) / len(feature_sets)
        )
        design = sparse.vstack([sample.design(words, name) for sample in samples], "csr")
        zeros = Parameters.zeros(design.shape[1], CLASSES)
        logreg = Parameters(fit_logistic(design, truth, balanced=True, start=zeros.unary), zeros.table)
        methods[f"logreg-{name}"] = logreg
        methods[f"crf-{name}"] = fit_field(blocks, words, name, logreg, frozen=True, progress=stage)
        methods[f"crf-mrf-{name}"] = Parameters(fit_histograms(design, truth, words, name), flat)
    return Population(words, methods)


def _sample_voxels(scan: Block, count: int, rng: np.random.Generator) -> Block:
    """Draw `count` voxels of each organ, and four times as many of the background."""
    pools = [np.flatnonzero(scan.classes == label) for label in range(CLASSES)]
    voxels = np.concatenate(
        [rng.choice(pool, count * (1 if n else 4)) for n, pool in enumerate(pools) if len(pool)]
    )
    return Block(
        scan.hu.take(voxels),
        {f: codes.take(voxels) for f, codes in scan.codes.items()},
        scan.classes.take(voxels),
    )


def _sample_block(scan: Block, rng: np.random.Generator) -> Block:
    """Cut a block anywhere or, half of the time, around an organ."""
    pool = (
        np.flatnonzero(scan.classes == rng.integers(1, CLASSES)) if rng.random() < 0.5 else np.empty(0, int)
    )
    centre = np.unravel_index(rng.choice(pool) if len(pool) else rng.integers(scan.hu.size), scan.hu.shape)
    starts = np.clip(np.subtract(centre, np.array(_BLOCK) // 2), 0, np.subtract(scan.hu.shape, _BLOCK))
    return scan.crop(tuple(map(slice, starts, starts + _BLOCK)))

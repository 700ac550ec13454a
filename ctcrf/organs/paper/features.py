"""The paper's four features of an aligned voxel, each a code: Intensity, Location, Appearance and HOG."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctcrf.organs.paper.alignment import SHAPE
from ctcrf.organs.paper.mixture import Mixture, monomials
from ctcrf.parallel import thread_map

PATCH = 5
CELL, CELLS, ORIENTATIONS = 8, 3, 10
HOG_STEP = CELL // 2
"""Pixels between the centres of neighbouring HOG blocks."""
_FLAT_HU = 200.0
_CACHED_VALUES = 150_000


@dataclass(frozen=True)
class Vocabulary:
    """What turns aligned voxels into codes.

    Attributes:
        range_hu: The intensity range, which `bins` divide evenly.
        mixtures: Each class's location.
        patches: The appearance codebook, (words, 25).
        hogs: The HOG codebook, (words, 90).
    """

    range_hu: tuple[float, float]
    bins: int
    mixtures: dict[int, Mixture]
    patches: np.ndarray
    hogs: np.ndarray

    @property
    def span_hu(self) -> float:
        """The width of the intensity range."""
        return self.range_hu[1] - self.range_hu[0]

    def size(self, feature: str) -> int:
        """Return how many codes a feature has."""
        gaussians = sum(len(mixture.coefficients) for mixture in self.mixtures.values())
        return {"I": self.bins, "L": gaussians, "A": len(self.patches), "H": len(self.hogs)}[feature]

    def encode(self, hu: np.ndarray, features: str, slices: Iterable[int]) -> dict[str, np.ndarray]:
        """Return each feature's codes (slices, rows, columns) for some slices of an aligned scan."""
        planes = thread_map(lambda k: [self._codes(feature, hu[k], k) for feature in features], slices)
        return dict(zip(features, np.stack(planes, axis=1), strict=True))

    def _codes(self, feature: str, hu: np.ndarray, k: int) -> np.ndarray:
        if feature == "I":
            codes = np.clip((hu - self.range_hu[0]) * (self.bins / self.span_hu), 0, self.bins - 1)
        elif feature == "L":
            gaussians = np.vstack([mixture.coefficients for mixture in self.mixtures.values()])
            codes = _best_columns(monomials(positions(k)), gaussians.T.astype(np.float32))
        elif feature == "A":
            codes = nearest_words(patches(hu).reshape(hu.size, -1), self.patches)
        else:
            blocks = hog(hu)
            codes = nearest_words(blocks.reshape(-1, blocks.shape[2]), self.hogs).reshape(blocks.shape[:2])
            codes = codes.repeat(HOG_STEP, 0).repeat(HOG_STEP, 1)[: hu.shape[0], : hu.shape[1]]
        return codes.reshape(hu.shape).astype(np.int16)


def positions(k: int) -> np.ndarray:
    """Return the (n, 3) positions of an aligned slice's voxels in the unit cube."""
    centres = np.indices((1, *SHAPE[1:])).reshape(3, -1).T + np.array([k + 0.5, 0.5, 0.5])
    return (centres / SHAPE).astype(np.float32)


def patches(hu: np.ndarray) -> np.ndarray:
    """Return the 5 x 5 patch around each pixel, (rows, columns, 25)."""
    return sliding_window_view(np.pad(hu, PATCH // 2, "edge"), (PATCH, PATCH)).reshape(*hu.shape, -1)


def hog(hu: np.ndarray) -> np.ndarray:
    """Return the normalised block of 3 x 3 cells around every fourth pixel, (rows / 4, columns / 4, 90).

    A cell's 8 x 8 pixels add their gradients' lengths to ten bins of direction over the full circle.
    """
    down, across = np.gradient(hu)
    direction = (np.arctan2(down, across) * (ORIENTATIONS / (2 * np.pi)) + ORIENTATIONS + 0.5).astype(int)
    rows, columns = (-(-size // HOG_STEP) for size in hu.shape)
    lead = (CELL * CELLS - HOG_STEP) // 2
    j, i = (np.indices(hu.shape) + lead) // HOG_STEP
    shape = (rows + 2 * CELLS - 1, columns + 2 * CELLS - 1, ORIENTATIONS)
    place = np.ravel_multi_index((j, i, direction % ORIENTATIONS), shape)
    quarters = np.bincount(place.ravel(), np.hypot(down, across).ravel(), np.prod(shape)).reshape(shape)
    cells = (quarters[1:, 1:] + quarters[1:, :-1] + quarters[:-1, 1:] + quarters[:-1, :-1]).astype(np.float32)
    blocks = np.concatenate(
        [cells[2 * b :, 2 * a :][:rows, :columns] for b, a in np.ndindex(CELLS, CELLS)], axis=2
    )
    return blocks / np.sqrt(np.square(blocks).sum(2, keepdims=True) + _FLAT_HU**2)


def nearest_words(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Return the number of the codeword nearest to each row."""
    extended = np.ones((len(descriptors), words.shape[1] + 1), np.float32)
    extended[:, :-1] = descriptors
    return _best_columns(extended, np.vstack([words.T, -np.square(words).sum(1) / 2]))


def _best_columns(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the largest column in each row of a product, in pieces that fit the processor's cache."""
    pieces = np.array_split(rows, len(rows) * matrix.shape[1] // _CACHED_VALUES + 1)
    return np.concatenate([(piece @ matrix).argmax(1) for piece in pieces])


def learn_words(samples: dict[int, np.ndarray], sizes: np.ndarray, count: int) -> np.ndarray:
    """Cluster each class's descriptors by K-means. Classes share `count` words by the root of their size."""
    from sklearn.cluster import KMeans

    roots = np.sqrt(sizes[list(samples)])
    shares = np.diff(np.rint(np.cumsum([0, *roots]) / roots.sum() * count)).astype(int)
    words = []
    for descriptors, share in zip(samples.values(), shares, strict=True):
        distinct = np.unique(descriptors, axis=0)
        if clusters := min(share, len(distinct)):
            words.append(
                KMeans(clusters, init="random", n_init=1, max_iter=20, random_state=0)
                .fit(distinct)
                .cluster_centers_
            )
    return np.vstack(words).astype(np.float32)

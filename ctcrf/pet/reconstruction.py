"""What a scanner would have reconstructed with other attenuation factors.

A maximum-likelihood image `x` of counts `y`, made with attenuation factors `a`, satisfies
`P'(y / Px) = P'a`, where `P` projects and `P'` projects back. Both functions here solve that equation
with ordered subsets, starting from the given image, and return the gain that each voxel needs.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csc_array

from ctcrf.parallel import thread_map
from ctcrf.pet.projector import projection_subsets
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

EXCHANGE_PASSES = 3
CORRECTION_PASSES = 2
"""More passes fit the image's scatter as if it were activity in the densest tissue."""
SLAB = 16
"""Slices solved together; they fit the processor's cache."""
ROUND = 8
"""Slabs between progress reports."""
TINY = 1e-20
"""Keeps lines that cross no pixel from dividing zero by zero."""


def exchange_gain(pet: Volume, old: np.ndarray, new: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """Return the gain that turns a PET corrected with the map `old` into one corrected with `new`.

    The maps hold attenuation per cm on the PET's grid, whose first array axis is the scanner's.
    """
    return _by_slabs(_exchange, pet, (old, new), progress)


def correction_gain(pet: Volume, mu: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """Return the gain that corrects a PET which was reconstructed with no attenuation map."""
    return _by_slabs(_correct, pet, (mu,), progress)


def with_trace(pet: np.ndarray) -> np.ndarray:
    """Give empty and negative voxels a trace of activity, for a gain to act on."""
    return np.maximum(pet, 1e-3 * float(np.abs(pet).mean()))


def _exchange(subsets: Sequence[csc_array], pet: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Run OSEM with the new factors on the counts that the image and the old factors imply."""
    lines = [(p @ pet + TINY, np.exp(-(p @ old)), p.T @ np.exp(-(p @ new))) for p in subsets]
    image = pet.copy()
    for _ in range(EXCHANGE_PASSES):
        for p, (emitted, survival, sensitivity) in zip(subsets, lines, strict=True):
            image *= p.T @ (emitted / (p @ image + TINY) * survival) / sensitivity
    return image / pet


def _correct(subsets: Sequence[csc_array], pet: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """Find the activity whose attenuated counts, reconstructed with no map, give the image.

    The image's own projections are not those counts: attenuated projections fit no image.
    """
    lines = [(p @ pet + TINY, np.exp(-(p @ mu)), p.sum(axis=0)[:, None]) for p in subsets]
    image = pet.copy()
    for _ in range(CORRECTION_PASSES):
        for p, (explained, survival, sensitivity) in zip(subsets, lines, strict=True):
            image *= sensitivity / (p.T @ (p @ image / explained * survival))
    return image / pet


def _by_slabs(
    solve: Callable[..., np.ndarray], pet: Volume, maps: Sequence[np.ndarray], progress: Progress
) -> np.ndarray:
    """Hand `solve` the pixels that emit or attenuate, as (pixel, slice) arrays."""
    support = (pet.array.max(axis=0) > 0) | (maps[0].max(axis=0) > 1e-4)
    subsets = projection_subsets(support, pet.spacing[:2])
    positive = with_trace(pet.array / pet.array.max())
    gain = np.ones(pet.shape, np.float32)

    def slab(start: int) -> None:
        rows = slice(start, start + SLAB)
        columns = (np.ascontiguousarray(array[rows, support].T, np.float32) for array in (positive, *maps))
        gain[rows, support] = solve(subsets, *columns).T

    starts = range(0, len(gain), SLAB)
    for first in range(0, len(starts), ROUND):
        progress("Reconstructing PET", first / len(starts))
        thread_map(slab, starts[first : first + ROUND])
    return gain

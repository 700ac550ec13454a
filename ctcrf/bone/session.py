"""Segmenting one scan, and correcting the result."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ctcrf.bone.metal import find_metal
from ctcrf.bone.methods import method_named
from ctcrf.bone.model import BoneModel
from ctcrf.bone.narrow_band import SLAB, SURE, BandSettings, cut_band
from ctcrf.bone.parsing import parse_scan, survey_scan
from ctcrf.bone.scores import paint_marks, working_scores
from ctcrf.bone.working import occupied_box
from ctcrf.errors import InputError
from ctcrf.grid import resize_labels
from ctcrf.hounsfield import check_ct
from ctcrf.orientation import canonical
from ctcrf.parallel import thread_map
from ctcrf.progress import Progress, part, silent
from ctcrf.structures import BONE, METAL
from ctcrf.volume import Image, Volume, as_volume

_TAUGHT_LOGIT = 4.0
_ANCHORS = 150


class Correction(NamedTuple):
    """LPS points (n, 3) that the user marked, as bone or as not bone."""

    points: np.ndarray
    bone: bool


def segment_bone(
    image: Image,
    *,
    method: str = "default",
    model: BoneModel | None = None,
    neck: ArrayLike | None = None,
    progress: Progress = silent,
) -> Volume:
    """Mask the skeleton in a CT.

    Args:
        image: A SimpleITK image or a Volume, in Hounsfield units.
        method: "default", or one of the paper's: see `ctcrf.bone.methods`.
        model: None takes the shipped one.
        neck: An LPS point at C6, where the head-and-neck zone begins. None finds it.
        progress: Hears of each stage, and may raise `Cancelled`.

    Returns:
        uint8 labels on the grid of `image`: 1 bone, 2 metal.

    Raises:
        InputError: If the image is no CT in Hounsfield units.
    """
    return BoneSession(image, method=method, model=model, neck=neck, progress=progress).labels()


class BoneSession:
    """One segmented scan that takes corrections. The arguments are those of `segment_bone`.

    A Volume's voxels are not copied, so leave them as they are while the session is in use.

    Attributes:
        corrections: What has been marked, oldest first. Where two disagree, the later one wins.
        box: The block of the canonical scan that is more than air.
        parse: Its supervoxels and their features.
        energy: Their CRF.
    """

    def __init__(
        self,
        image: Image,
        *,
        method: str = "default",
        model: BoneModel | None = None,
        neck: ArrayLike | None = None,
        progress: Progress = silent,
    ) -> None:
        self._method, self._model = method_named(method), model or BoneModel.load()
        neck_point = None if neck is None else _as_points(neck, "The neck landmark")[0]
        volume = as_volume(image)
        self._grid = Volume.blank(volume.shape, volume.affine)
        self._upright = canonical(self._grid)
        ct = check_ct(volume)
        self.box = occupied_box(ct)
        self._ct = ct.crop(self.box)
        self._tier = self._model.tier(self._method)
        survey = survey_scan(self._ct, self._model.network(self._method), part(progress, 0, 0.55))
        self.parse = parse_scan(survey, self._tier.supervoxels, neck_point, part(progress, 0.55, 0.8))
        progress("Solving the CRF", 0.8)
        self.energy = self._tier.crf.energy(self.parse.graph, self._method)
        self._unmarked = self.energy.solve()
        self.corrections: list[Correction] = []
        self._metal = find_metal(self._ct, survey)
        self._scores = np.full(survey.working.shape, -SURE, np.int8)
        self._slabs: dict[int, np.ndarray] = {}  # The bone mask as bits, by each slab's first slice.
        progress("Setting the boundary", 0.9)
        self._solve()
        progress("Setting the boundary", 1)

    def labels(self) -> Volume:
        """Return the present result on the input's grid: 1 bone, 2 metal."""
        result = self._grid.with_array(np.zeros(self._grid.shape, np.uint8))
        labels = canonical(result).array

        def unpack(start: int) -> None:
            slab = labels[self.box][start : start + SLAB]
            slab[...] = np.unpackbits(self._slabs[start], count=slab.size).reshape(slab.shape)

        thread_map(unpack, self._slabs)
        labels[self.box][np.unravel_index(self._metal, self._ct.shape)] = METAL.label
        for points, bone in self.corrections:
            labels[tuple(_voxels(self._upright, points).T)] = BONE.label * bone
        return result

    def probability(self) -> Volume:
        """Return each supervoxel's probability of being bone, as float32 on the input's grid."""
        return self._on_input_grid(self.energy.probability.astype(np.float32))

    def supervoxels(self) -> Volume:
        """Return the supervoxels on the input's grid, numbered from 1; 0 was pruned."""
        return self._on_input_grid(np.arange(1, self.parse.regions.count + 1, dtype=np.int32))

    def correct(self, points: ArrayLike, bone: bool) -> Volume:
        """Mark a point, or the (n, 3) points of a stroke, in LPS millimetres; return the new labels.

        The supervoxels under the mark are fixed and the CRF is solved again, so like neighbours may follow.
        """
        self.set_corrections([*self.corrections, (points, bone)])
        return self.labels()

    def undo(self) -> Volume:
        """Take back the last correction, if there is one; return the new labels."""
        self.set_corrections(self.corrections[:-1])
        return self.labels()

    def set_corrections(self, corrections: Iterable[tuple[ArrayLike, bool]]) -> None:
        """Replace all corrections by these (points, bone) pairs, oldest first, and solve once."""
        self.corrections = [Correction(self._checked(points), bool(bone)) for points, bone in corrections]
        self._solve()

    def learn(self) -> BoneModel:
        """Return a copy of the model that has learnt from the corrections."""
        crf, graph, fixed = self._tier.crf, self.parse.graph, self._fixed()
        if not fixed:
            raise InputError("There is nothing to learn from: no correction lies on a supervoxel.")
        bone = self.energy.solve(fixed)
        taught = np.union1d(np.flatnonzero(bone != self._unmarked), list(fixed))
        side = np.where(bone, 1, -1)
        odds = crf.unary_logit(graph, self._method)
        changes = (side * np.maximum(_TAUGHT_LOGIT - side * odds, 0))[taught]
        # Large supervoxels that resemble the taught ones, but were left alone, must stay as they are.
        points = crf.single.standardise(graph.features)
        dragged = np.abs(
            crf.lessons.extended(points[taught], changes).shift(points) - crf.lessons.shift(points)
        )
        harm = np.setdiff1d(np.arange(len(odds)), taught)
        anchors = harm[
            np.argsort(-(dragged * graph.surfaces_mm2 * expit(-side * odds + dragged))[harm])[:_ANCHORS]
        ]
        lessons = crf.lessons.extended(points[np.r_[anchors, taught]], np.r_[np.zeros(len(anchors)), changes])
        return self._model.with_tier(self._method, replace(self._tier, crf=replace(crf, lessons=lessons)))

    def _checked(self, points: ArrayLike) -> np.ndarray:
        points = _as_points(points, "A mark")
        if not len(_voxels(self._upright, points)):
            raise InputError("The mark lies outside the scan. Points are in LPS millimetres.")
        return points

    def _fixed(self) -> dict[int, bool]:
        regions = self.parse.regions
        fixed: dict[int, bool] = {}
        for points, bone in self.corrections:
            marked = np.ravel_multi_index(tuple(_voxels(regions.grid, points).T), regions.grid.shape)
            fixed |= dict.fromkeys(regions.owners_at(marked).tolist(), bone)
        return fixed

    def _solve(self) -> None:
        """Solve the CRF, and set the boundary anew in the slabs where the verdict has changed."""
        working = self.parse.survey.working
        bone = self.energy.solve(self._fixed()) if self.corrections else self._unmarked
        scores = working_scores(self.parse, self._unmarked, bone)
        for mark in self.corrections:
            paint_marks(scores, working, _voxels(working, mark.points), mark.bone)
        changed = np.convolve((scores != self._scores).any(axis=(1, 2)), np.ones(7))[3:-3] > 0
        rows = np.flatnonzero(resize_labels(changed[:, None, None], (self._ct.shape[0], 1, 1)))
        band = self._model.band if self._method.network else BandSettings()

        def cut(start: int) -> None:
            self._slabs[start] = np.packbits(cut_band(self._ct, working.array, scores, band, start))

        thread_map(cut, (np.unique(rows // SLAB) * SLAB).tolist())
        self._scores = scores

    def _on_input_grid(self, values: np.ndarray) -> Volume:
        working = self.parse.survey.paste(self.parse.regions.paint(values))
        whole = self._grid.with_array(np.zeros(self._grid.shape, values.dtype))
        canonical(whole).array[self.box] = resize_labels(working, self._ct.shape)
        return whole


def _as_points(points: ArrayLike, what: str) -> np.ndarray:
    array = np.array(points, dtype=float, ndmin=2)
    if array.ndim != 2 or array.shape[1] != 3 or not array.size or not np.isfinite(array).all():
        raise InputError(
            f"{what} needs three finite coordinates per point, not an array of shape {array.shape}."
        )
    return array


def _voxels(grid: Volume, points: np.ndarray) -> np.ndarray:
    """Return the [k, j, i] voxels of those points that lie on the grid."""
    indices = np.round(grid.to_index(points))
    return indices[((indices >= 0) & (indices < grid.shape)).all(axis=1)].astype(int)

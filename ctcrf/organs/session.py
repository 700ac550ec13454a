"""Segmenting one patient's organs: in one call, or in a session of labelling and retraining."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ctcrf.archive import open_archive, prefixed, save_archive, under
from ctcrf.boxes import copy_filled, filled_planes
from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.grid import resize
from ctcrf.hounsfield import check_ct
from ctcrf.organs import annotation
from ctcrf.organs.annotation import Slice
from ctcrf.organs.default import DefaultSegmenter
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.methods import parse_method
from ctcrf.organs.model import OrganModel
from ctcrf.organs.network import OrganMap, find_organs
from ctcrf.organs.paper.alignment import checked_landmarks, find_landmarks
from ctcrf.organs.paper.learning import Parameters
from ctcrf.organs.paper.segmenter import PaperSegmenter
from ctcrf.organs.prediction import Prediction
from ctcrf.organs.window import CLASSES
from ctcrf.orientation import PLANES, canonical, plane_axis, restore, turn_index
from ctcrf.progress import Progress, part, silent
from ctcrf.volume import Image, Volume, as_volume

_KIND, _VERSION = "organ session", 1


def segment_organs(
    image: Image,
    *,
    slices: "Image | None" = None,
    strokes: "Image | None" = None,
    plane: str = "axial",
    method: str = "default",
    model: OrganModel | None = None,
    landmarks: ArrayLike | None = None,
    progress: Progress = silent,
) -> Volume:
    """Segment liver (1), right kidney (2), left kidney (3), gallbladder (4) and spleen (5).

    In `slices` and `strokes`, which may lie on any grid, 255 is background and 6 to 254 are further
    structures. Those labels come back unchanged, with 255 as 0.

    Args:
        image: A CT in Hounsfield units, which may be clipped to a soft-tissue window.
        slices: Labels in which every slice of `plane` that holds any is complete: its zeros are background.
        strokes: Labels in which zero means unknown. They win where `slices` differ.
        plane: "axial", "coronal" or "sagittal".
        method: A name from `methods.METHODS`.
        model: The shipped one if None.
        landmarks: For the paper's methods, six LPS points as `methods.LANDMARKS` lists them; found if None.
        progress: Is told of each stage, and may cancel.

    Returns:
        uint8 labels on the grid of `image`.
    """
    scan = as_volume(image)
    labels, complete = annotation.gather(scan, slices, strokes, plane)
    session = OrganSession(
        scan, method=method, model=model, landmarks=landmarks, progress=part(progress, 0, 0.5)
    )
    session.set_labels(labels, complete)
    return session.update(part(progress, 0.5, 1))


class OrganSession:
    """One patient being annotated. Features are computed once; each `update` retrains and predicts.

    The arguments are those of `segment_organs`.

    Attributes:
        labels: The user's labels on the scan's grid, read-only: 0 unknown, 255 background.
        slices: The complete slices as (plane, index), where the index counts along `orientation.plane_axis`.
        changed_ml: The volume whose label the last update changed.
    """

    def __init__(
        self,
        image: Image,
        *,
        method: str = "default",
        model: OrganModel | None = None,
        landmarks: ArrayLike | None = None,
        progress: Progress = silent,
    ) -> None:
        is_default = parse_method(method)[0] == "default"
        self.method, self.model = method, model or OrganModel.load()
        self.landmarks = None if landmarks is None else checked_landmarks(landmarks)
        self._own_model = model is not None
        scan = as_volume(image)
        self._grid = Volume.blank(scan.shape, scan.affine)
        progress("Reading the scan", 0.0)
        ct = check_ct(scan, allow_windowed=True)
        self._lattice = Lattice(ct)
        self._segmenter: DefaultSegmenter | PaperSegmenter
        with threadpool_limits(1):
            if is_default or self.landmarks is None:
                self._organs = find_organs(self._lattice, self.model.network(), part(progress, 0.1, 0.9))
            if is_default:
                self._segmenter = DefaultSegmenter(self._lattice, self._organs, self.model.weights)
            else:
                progress("Computing features", 0.9)
                points = self.landmarks
                if points is None:
                    points = find_landmarks(ct, self._organs.labels(self._lattice))
                self._segmenter = PaperSegmenter(ct, self._lattice, points, self.model.population, method)
        self.changed_ml = 0.0
        self._result = np.zeros(ct.shape, np.uint8)
        self._prediction: Prediction | None = None
        self.labels = self._grid
        self.slices: list[Slice] = []

    @cached_property
    def _organs(self) -> OrganMap:
        return find_organs(self._lattice, self.model.network())

    def set_labels(self, labels: "Image | None", slices: Iterable[Slice] = ()) -> None:
        """Replace all of the user's labels. Zeros in `slices` are background, and elsewhere unknown."""
        self._keep(
            self._grid.array if labels is None else annotation.placed(as_volume(labels), self._grid), slices
        )

    def set_slice(self, plane: str, index: int, labels: ArrayLike) -> None:
        """Make a slice complete, with 2D labels shaped as it is in the scan's array."""
        annotation.checked_slices([(plane, index)], self._grid)
        array, section = copy_filled(self.labels.array), np.asarray(labels)
        target = np.moveaxis(array, plane_axis(self._grid, plane), 0)[index]
        if section.shape != target.shape:
            raise InputError(f"A {plane} slice has shape {target.shape}, not {section.shape}.")
        target[...] = annotation.checked_labels(section[None])[0]
        self._keep(array, [*self.slices, (plane, index)])

    def remove_slice(self, plane: str, index: int) -> None:
        """Forget a slice and its labels, except where other complete slices cross it."""
        annotation.checked_slices([(plane, index)], self._grid)
        array, remaining = copy_filled(self.labels.array), [s for s in self.slices if s != (plane, index)]
        np.moveaxis(array, plane_axis(self._grid, plane), 0)[index] = 0
        for other, place in remaining:
            at = (slice(None),) * plane_axis(self._grid, other) + (place,)
            array[at] = self.labels.array[at]
        self._keep(array, remaining)

    def update(self, progress: Progress = silent) -> Volume:
        """Retrain from the last state, and return uint8 labels on the scan's grid, the user's unchanged."""
        known = annotation.to_known(self.labels, self.slices)
        with threadpool_limits(1):
            prediction = self._segmenter.update(self._lattice.coarsen(known), part(progress, 0, 0.9))
        progress("Drawing the result", 0.9)
        result = prediction.on_scan()
        annotation.impose(result, known.labels)
        planes = np.union1d(filled_planes(result), filled_planes(self._result))
        changed = sum(np.count_nonzero(result[k] != self._result[k]) for k in planes)
        self._prediction, self._result, self.changed_ml = prediction, result, changed * self._grid.voxel_ml
        return self._on_input_grid(result)

    def uncertainty(self) -> Volume:
        """Return uint8 doubt on the scan's grid: 0 where a label is sure or the user's, 100 for a toss-up."""
        doubt = self._current().uncertainty()
        known = annotation.to_known(self.labels, self.slices).labels
        for k in filled_planes(known):
            doubt[k] *= known[k] == 0
        return self._on_input_grid(doubt)

    def suggest_slice(self, plane: str = "axial") -> int | None:
        """Return the slice whose correction should raise Dice most, or None if nothing is in doubt."""
        plane_axis(self._grid, plane)
        done = [turn_index(self._grid, plane, index) for name, index in self.slices if name == plane]
        best = self._current().best_slice(PLANES.index(plane), done)
        return None if best is None else turn_index(self._grid, plane, best)

    def learn(self, progress: Progress = silent) -> OrganModel:
        """Return the model after it has learnt from this patient, whose result now counts as finished."""
        from ctcrf.organs.training.weights import Patient, collect_examples, fit_weights

        self._current()
        with threadpool_limits(1):
            patient = Patient.of(self._lattice, self._result, self._organs)
            examples = collect_examples(patient, self.model.weights.patients, 1, part(progress, 0, 0.8))
            weights = fit_weights(self.model.weights, [examples], [patient], part(progress, 0.8, 1))
        population = self.model.population
        if isinstance(self._segmenter, PaperSegmenter):
            learnt = self._segmenter.parameters
            own = Parameters(learnt.unary[:, :CLASSES], learnt.table[:, :CLASSES, :CLASSES])
            population = replace(population, methods=population.methods | {self._segmenter.name: own})
        return OrganModel(self.model.onnx, weights, population)

    def save(self, path: PathLike) -> None:
        """Write the labels, settings and learnt state, and the model if it is the user's own, but no CT."""
        known = annotation.to_known(self.labels, [])
        header = {
            "method": self.method,
            "slices": [(plane, turn_index(self._grid, plane, index)) for plane, index in self.slices],
            "landmarks": None if self.landmarks is None else self.landmarks.tolist(),
            "scan": self._fingerprint(),
        }
        arrays = {"labels": known.labels, **prefixed("state", self._segmenter.state)}
        save_archive(
            path,
            _KIND,
            _VERSION,
            header,
            arrays | prefixed("model", self.model.to_arrays() if self._own_model else {}),
        )

    @classmethod
    def load(
        cls, path: PathLike, image: Image, *, model: OrganModel | None = None, progress: Progress = silent
    ) -> "OrganSession":
        """Reopen a session on the scan that it was made for, in whatever axis order that is now stored."""
        with open_archive(path, _KIND, _VERSION) as (header, arrays):
            stored = under("model", arrays)
            model = model or (OrganModel.from_arrays(stored) if stored else None)
            session = cls(
                image, method=header["method"], model=model, landmarks=header["landmarks"], progress=progress
            )
            if arrays["labels"].shape != session._lattice.scan_shape or not np.allclose(
                header["scan"], session._fingerprint(), atol=0.5
            ):
                raise InputError(f"{path} was made for another scan. Open it with the CT that was annotated.")
            grid = session._grid
            slices = [(plane, turn_index(grid, plane, index)) for plane, index in header["slices"]]
            session.set_labels(restore(arrays["labels"], grid), slices)
            session._segmenter.state = under("state", arrays)
        return session

    def _keep(self, array: np.ndarray, slices: Iterable[Slice]) -> None:
        self.slices = annotation.checked_slices(slices, self._grid)
        array.flags.writeable = False
        self.labels, self._prediction = self._grid.with_array(array), None

    def _on_input_grid(self, array: np.ndarray) -> Volume:
        result = self._grid.with_array(np.zeros(self._grid.shape, np.uint8))
        copy_filled(array, canonical(result).array)
        return result

    def _fingerprint(self) -> list[float]:
        """Return the mean HU of 4 x 4 x 4 parts of the scan, which tells scans apart and shows nothing."""
        return resize(self._lattice.ct.array, (4, 4, 4)).round(2).ravel().tolist()

    def _current(self) -> Prediction:
        if self._prediction is None:
            self.update()
        assert self._prediction is not None
        return self._prediction

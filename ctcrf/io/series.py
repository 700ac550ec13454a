"""Sorting DICOM slices into series, choosing one, and reading it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np
from pydicom import Dataset

from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.hounsfield import AIR_HU
from ctcrf.io.gaps import SAME_PLACE_MM, check_complete, heights
from ctcrf.io.header import Header
from ctcrf.io.slices import Slice, decoding, lenient, stored_frames
from ctcrf.io.stack import Stack
from ctcrf.io.survey import survey
from ctcrf.parallel import thread_map
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

Item = TypeVar("Item")
_MODALITIES = {"PT": "PET"}


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one DICOM series.

    Attributes:
        slices: In the order of the array, ascending along their normal.
        key: The short name that `--series` takes: the series number, with a suffix if several share it.
        damage: Errors for unreadable files that may belong to this series.
    """

    slices: tuple[Slice, ...]
    key: str = ""
    damage: tuple[InputError, ...] = ()

    @property
    def header(self) -> Dataset:
        """The first slice's attributes."""
        return self.slices[0].header

    @property
    def modality(self) -> str:
        """The DICOM modality, such as CT, PT or MR."""
        return str(self.header.get("Modality") or "unknown")

    @property
    def number(self) -> str:
        """The series number."""
        return str(self.header.get("SeriesNumber") or 0)

    @property
    def description(self) -> str:
        """The series description, in printable characters."""
        return "".join(filter(str.isprintable, str(self.header.get("SeriesDescription") or "")))

    @property
    def uid(self) -> str:
        """The series instance UID."""
        return str(self.header.get("SeriesInstanceUID") or "")

    @property
    def regular(self) -> bool:
        """Whether the slices form a regular grid. If not, `read` resamples them."""
        return self._stack.regular

    @property
    def grid(self) -> Header:
        """The grid of the volume that `read` returns."""
        return Header(
            self._stack.shape, self._stack.affine, self._dtype.itemsize * (1 if self.regular else 2)
        )

    def __str__(self) -> str:
        name = _MODALITIES.get(self.modality, self.modality)
        return f'{self.key} ({name} "{self.description}", {len(self.slices)} slices)'

    def read(self, progress: Progress = silent) -> Volume:
        """Read the series in real units: a CT as int16 with its padding as air, any other as float32."""
        fill = AIR_HU if self.modality == "CT" else 0
        return Volume(self._stack.to_grid(self.read_slices(progress), fill), self._stack.affine)

    def read_slices(self, progress: Progress = silent) -> np.ndarray:
        """Read the slices as (n, rows, columns) in real units, wherever they lie."""
        out = np.empty((len(self.slices), *self._stack.plane), self._dtype)
        files = _groups(enumerate(self.slices), lambda item: item[1].path)

        def read_file(members: list[tuple[int, Slice]]) -> None:
            path, wanted = members[0][1].path, {one.frame: n for n, one in members}
            with decoding(path):
                for frame, stored in enumerate(stored_frames(path)):
                    if (n := wanted.pop(frame, None)) is not None:
                        out[n] = self._real_values(stored, self.slices[n])
                if wanted:
                    raise EOFError("it lacks frames")

        with lenient():
            for start in range(0, len(files), 32):
                progress("Reading", start / len(files))
                thread_map(read_file, files[start : start + 32])
        return out

    def to_slices(self, labels: Volume) -> np.ndarray:
        """Put labels from the grid of `read` on the original slices, as (n, rows, columns)."""
        if labels.shape != self._stack.shape or not labels.same_grid(
            Volume(labels.array, self._stack.affine)
        ):
            raise InputError("The labels are not on the grid of the DICOM series that they should refer to.")
        return self._stack.to_slices(labels.array)

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(np.int16 if self.modality == "CT" else np.float32)

    @cached_property
    def _stack(self) -> Stack:
        if self.damage:
            raise self.damage[0]
        check_complete(self.slices, self.key)
        positions = np.array([one.position for one in self.slices])
        return Stack.fit(positions, self.slices[0].axes, (self.header.Rows, self.header.Columns))

    def _real_values(self, stored: np.ndarray, one: Slice) -> np.ndarray:
        values = stored * np.float32(one.slope) + np.float32(one.intercept)
        if self.modality != "CT":
            return values
        padding = one.header.get("PixelPaddingValue")
        if isinstance(padding, int):
            padding = np.array(padding).astype(stored.dtype)  # Its sign is often declared wrongly.
            if not -1000 < float(padding) * one.slope + one.intercept < 3071:
                values[stored == padding] = AIR_HU
        return np.rint(values, out=values).clip(-(2**15), 2**15 - 1, out=values)


def find_series(source: PathLike | Sequence[PathLike], progress: Progress = silent) -> list[Series]:
    """List the stacks of slices in a folder and all below it, or in a list of files, of any modality.

    A DICOMDIR stands for its folder, and a single slice for the rest of its series beside it. Scouts, reports
    and duplicates are left out. Only headers are read.
    """
    with lenient():
        slices, damage = survey(source, progress)
        stacks = [stack for group in _groups(slices, _layout) for stack in _stacks(group)]
        found = [
            Series(stack, damage=tuple(d.error for d in damage if d.concerns(stack))) for stack in stacks
        ]
        return _with_keys([series for series in found if len(series.slices) > 1] or found)


def choose_series(found: Sequence[Series], modality: str, wanted: str | None = None) -> Series:
    """Pick the only series of a modality, or the one whose key, UID or description is `wanted`."""
    name = _MODALITIES.get(modality, modality)
    fitting = [series for series in found if series.modality == modality]
    if not fitting:
        raise InputError(f"A {name} is needed, but there is only series {_listed(found)}. Give the {name}.")
    if wanted is None:
        chosen = fitting
    else:
        chosen = [series for series in fitting if str(wanted) == series.key]
        chosen = chosen or [s for s in fitting if str(wanted).casefold() in (s.uid, s.description.casefold())]
    if not chosen:
        raise InputError(
            f'There is no {name} series "{wanted}". Choose with --series from: {_listed(fitting)}.'
        )
    if len(chosen) > 1:
        raise InputError(
            f"There are {len(chosen)} {name} series. Choose one with --series: {_listed(chosen)}."
        )
    return chosen[0]


def _listed(found: Sequence[Series]) -> str:
    return "; ".join(map(str, found))


def _groups(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _layout(one: Slice) -> Hashable:
    return tuple(one.header.get(name) for name in ("SeriesInstanceUID", "Modality", "Rows", "Columns"))


def _stacks(slices: Sequence[Slice]) -> list[tuple[Slice, ...]]:
    """Split one series by orientation, and by acquisition where those cover the same places."""
    parallel: list[list[Slice]] = []
    for one in slices:
        tolerance = 1e-3 * np.abs(one.axes).max()
        home = next((group for group in parallel if np.abs(group[0].axes - one.axes).max() < tolerance), None)
        if home is None:
            parallel.append(home := [])
        home.append(one)
    return [phase for group in parallel for phase in _phases(_ordered(group))]


def _ordered(slices: Sequence[Slice]) -> tuple[Slice, ...]:
    """Sort slices along their normal, and drop those that repeat another's place and pixels."""
    kept: list[tuple[float, Slice]] = []
    for height, one in sorted(zip(heights(slices), slices, strict=True), key=lambda pair: pair[0]):
        if not kept or height - kept[-1][0] > SAME_PLACE_MM or not _is_copy(one, kept[-1][1]):
            kept.append((height, one))
    return tuple(one for _, one in kept)


def _is_copy(one: Slice, other: Slice) -> bool:
    if one.path == other.path or one.header.get("AcquisitionNumber") != other.header.get("AcquisitionNumber"):
        return False
    if (one.header.get("SOPInstanceUID"), one.frame) == (other.header.get("SOPInstanceUID"), other.frame):
        return True
    if one.header.get("Modality") != "CT":  # Frames of a dynamic PET may be alike, and are no copies.
        return False
    first, second = (next(islice(stored_frames(s.path), s.frame, None), 0) for s in (one, other))
    return np.array_equal(first, second)


def _phases(slices: tuple[Slice, ...]) -> list[tuple[Slice, ...]]:
    acquisitions = [
        tuple(group) for group in _groups(slices, lambda one: one.header.get("AcquisitionNumber"))
    ]
    spans = sorted(tuple(heights(group)[[0, -1]]) for group in acquisitions)
    overlap = any(end - start > (end - first) / 2 for (first, end), (start, _) in pairwise(spans))
    return acquisitions if overlap and slices[0].header.get("Modality") == "CT" else [slices]


def _with_keys(found: list[Series]) -> list[Series]:
    def order(series: Series) -> tuple[str, ...]:
        acquisition = str(series.header.get("AcquisitionNumber") or 0)
        return series.number.zfill(12), series.uid, acquisition.zfill(12)

    sharing = Counter((series.modality, series.number) for series in found)
    seen: Counter[tuple[str, str]] = Counter()
    keyed = []
    for series in sorted(found, key=order):
        seen[name := (series.modality, series.number)] += 1
        keyed.append(
            replace(series, key=f"{series.number}.{seen[name]}" if sharing[name] > 1 else series.number)
        )
    return keyed

"""One case from its files to its results. Single commands and cohorts both take this path."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, get_args, get_type_hints

import numpy as np

from ctcrf import __version__
from ctcrf.errors import InputError
from ctcrf.io import formats
from ctcrf.io.digests import digest, fingerprint
from ctcrf.io.images import write_volume
from ctcrf.io.naming import match_structure
from ctcrf.io.outputs import check_outputs, source_series, write_labels
from ctcrf.io.scans import Scan, read_scan
from ctcrf.io.tables import write_report
from ctcrf.measure import Measurement, measure
from ctcrf.orientation import restore
from ctcrf.progress import Progress, part, silent
from ctcrf.structures import Structure
from ctcrf.volume import Volume

EACH = "{structure}"
"""In an output's name: write one file for each structure."""
_RESAMPLED = ".resampled_ct.nii.gz"


@dataclass(frozen=True)
class Job(ABC):
    """A way to segment a CT. Its fields are its settings, and those that hold a Path are input files."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def structures(self) -> Sequence[Structure]:
        """The structures that it finds unless an input file adds more."""

    @abstractmethod
    def segment(self, ct: Volume, progress: Progress) -> tuple[Volume, Sequence[Structure]]:
        """Return labels on the grid of `ct`, and what they mean."""

    @classmethod
    def file_settings(cls) -> list[str]:
        """Return the names of the settings that take a file."""
        return [name for name, hint in get_type_hints(cls).items() if hint is Path or Path in get_args(hint)]

    @property
    def files(self) -> dict[str, Path]:
        """The files that it reads besides the scan, by setting."""
        return {name: path for name in self.file_settings() if (path := getattr(self, name))}

    @property
    def inputs(self) -> list[Path]:
        """The same files, as a list."""
        return list(self.files.values())


@dataclass(frozen=True)
class Task:
    """A job, the scan to run it on, and the files to write.

    Attributes:
        job: What to do.
        source: The scan's file or DICOM folder.
        outputs: Files whose extensions pick their formats.
        series: Which CT series, where the folder has several.
        hu_shift: How far the stored values lie above Hounsfield units.
        only: Names of the structures to keep; empty keeps all.
    """

    job: Job
    source: Path
    outputs: tuple[Path, ...]
    series: str | None = None
    hu_shift: float = 0
    only: tuple[str, ...] = ()

    def check(self) -> None:
        """Refuse whatever can be refused without reading the scan."""
        for path in (self.source, *self.job.inputs):
            if not path.exists():
                raise InputError(f"{path} does not exist.")
        check_outputs(self.outputs, [self.source, *self.job.inputs])
        check_formats(self.outputs)
        if not self.job.inputs:
            choose_structures(self.only, self.job.structures)

    def provenance(self) -> dict[str, Any]:
        """Say how results are made. Files appear as digests, since a path may name a patient."""
        settings = {field.name: getattr(self.job, field.name) for field in fields(self.job)}
        shipped = sorted(Path(str(files("ctcrf") / "models")).glob(f"{self.job.name}*"))
        model = digest(settings["model"]) if settings.get("model") else f"shipped {digest(*shipped)}"
        settings |= {"hu_shift": self.hu_shift or None, "only": self.only or None}
        used = {
            name: _plain(value) for name, value in settings.items() if value is not None and name != "model"
        }
        scan = fingerprint(self.source, self.series or "")
        return {"version": __version__, "job": self.job.name, "model": model, "settings": used, "scan": scan}

    def run(self, progress: Progress = silent, obsolete: Sequence[Path] = ()) -> dict[str, Any]:
        """Read, segment and write. Return the report: `provenance`, "structures" and "notes" for the user.

        Files in `obsolete` are removed once the new labels are there, before anything is written.
        """
        self.check()
        ct, scan = self._read(part(progress, 0, 0.15))
        labels, found = self.job.segment(ct, part(progress, 0.15, 0.9))
        structures = choose_structures(self.only, found)
        result = _Result(scan, ct, labels, found).keeping(structures)
        measurements = measure(ct, result.labels, structures)
        notes = [] if any(m.volume_ml for m in measurements) else [self._nothing_found()]
        report = {**self.provenance(), "structures": list(map(_row, measurements)), "notes": notes}
        targets = {path: own for pattern in self.outputs for path, own in _targets(pattern, structures)}
        maps = [path for path in targets if scan.resampled and formats.extension(path) in formats.LABEL_MAPS]
        companions = [path.with_name(formats.stem(path) + _RESAMPLED) for path in maps[:1]]
        check_outputs([*obsolete, *companions, *targets], [self.source, *self.job.inputs])
        for path in obsolete:
            path.unlink()
        for path in companions:
            write_volume(result.on_input_grid(ct), path)
            notes.append(
                "The slices are tilted or unevenly spaced, so label maps lie on a regular grid. "
                f"The CT on that grid is saved beside them, as *{_RESAMPLED}."
            )
        for done, (path, own) in enumerate(targets.items()):
            progress("Writing", 0.9 + 0.1 * done / len(targets))
            result.keeping(own).write(path, report)
        progress("Writing", 1)
        return report

    def _read(self, progress: Progress) -> tuple[Volume, Scan]:
        """Return the prepared CT, and the scan without its voxels, which would double the memory."""
        scan = read_scan(self.source, series=self.series, hu_shift=self.hu_shift, progress=progress)
        for path in self.outputs:
            if formats.extension(path) in formats.DICOM:
                source_series(path, scan)
        from ctcrf.hounsfield import prepare_ct

        grid = Volume.blank(scan.volume.shape, scan.volume.affine)
        return prepare_ct(scan.volume, allow_windowed=True), Scan(grid, scan.series)

    def _nothing_found(self) -> str:
        return f"No {' or '.join(self.only) or self.job.name} found in this scan: the result is empty."


@dataclass(frozen=True)
class _Result:
    """Labels on the grid of the prepared `ct`, and the `scan` on whose grid they are to be written."""

    scan: Scan
    ct: Volume
    labels: Volume
    structures: Sequence[Structure]

    def keeping(self, structures: Sequence[Structure]) -> "_Result":
        if len(structures) == len(self.structures):
            return self
        values = [structure.label for structure in structures]
        table = np.zeros(256, np.uint8)
        table[values] = values
        return replace(self, labels=self.labels.with_array(table[self.labels.array]), structures=structures)

    def on_input_grid(self, volume: Volume) -> Volume:
        return restore(volume.array, self.scan.volume)

    def write(self, path: Path, report: dict[str, Any]) -> None:
        kind = formats.extension(path)
        if kind in formats.TABLES:
            names = [structure.name for structure in self.structures]
            write_report(
                report | {"structures": [r for r in report["structures"] if r["structure"] in names]}, path
            )
        elif kind in formats.PICTURES:
            from ctcrf.io.preview import write_preview

            write_preview(self.ct, self.labels, path, self.structures)
        else:
            write_labels(self.on_input_grid(self.labels), path, self.structures, scan=self.scan)


def check_formats(paths: Sequence[Path]) -> None:
    """Refuse a name whose extension is no format for results."""
    for path in paths:
        if formats.extension(path) not in formats.RESULTS:
            raise InputError(f"Cannot write {path}: the name must end in {', '.join(formats.RESULTS)}.")


def choose_structures(names: Sequence[str], structures: Sequence[Structure]) -> Sequence[Structure]:
    """Return the structures that `names` denote, or all if there are no names."""
    matches = {name: match_structure(name, (), structures) for name in names}
    for name, match in matches.items():
        if match is None:
            known = ", ".join(_slug(structure) for structure in structures)
            raise InputError(f'--only does not know "{name}". Choose from: {known}.')
    return [structure for structure in structures if not names or structure in matches.values()]


def _slug(structure: Structure) -> str:
    return "".join(letter if letter.isalnum() else "_" for letter in structure.name.lower())


def _targets(path: Path, structures: Sequence[Structure]) -> list[tuple[Path, Sequence[Structure]]]:
    if EACH not in path.name:
        return [(path, structures)]
    slugs = [_slug(structure) for structure in structures]
    names = [
        f"{slug}_{s.label}" if slugs.count(slug) > 1 else slug
        for slug, s in zip(slugs, structures, strict=True)
    ]
    return [(path.with_name(path.name.replace(EACH, n)), [s]) for n, s in zip(names, structures, strict=True)]


def _row(measurement: Measurement) -> dict[str, Any]:
    name, volume_ml, mean_hu, cut_off = measurement
    mean_hu = None if mean_hu is None else round(mean_hu, 1)
    return {"structure": name, "volume_ml": round(volume_ml, 3), "mean_hu": mean_hu, "cut_off": cut_off}


def _plain(setting: Any) -> Any:
    """Return a setting as JSON would give it back."""
    if isinstance(setting, Path):
        return digest(setting)
    return np.asarray(setting).tolist() if isinstance(setting, tuple | list | np.ndarray) else setting

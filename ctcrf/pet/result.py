"""The outcome of attenuation correction, and writing it to a folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ctcrf.files import PathLike, make_folder, replacing
from ctcrf.io import check_outputs, write_volume
from ctcrf.io.tables import write_csv
from ctcrf.pet.names import TITLES
from ctcrf.pet.uptake import Uptake
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

TABLE, NOTES = "uptake.csv", "notes.txt"
FILES = (*(f"{stem}.nii.gz" for stem in TITLES), TABLE, NOTES)
"""Every file that a result may have."""


class Images(Mapping[str, Volume]):
    """Images by name. The large ones are made at each access, so that they are never all in memory."""

    def __init__(self, entries: Mapping[str, Volume | Callable[[], Volume]]) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Volume:
        entry = self._entries[name]
        return entry if isinstance(entry, Volume) else entry()

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


@dataclass(frozen=True, eq=False)
class Attenuation:
    """Attenuation maps, and what they do to a PET.

    Attributes:
        images: Those of `names.TITLES` that apply.
        table: Uptake in the skeleton and each lesion, for a corrected PET.
        notes: What was assumed, and what the results are not. Show these with the results.
        bone_hu: The value that bone was given.
        kvp: The tube voltage that was used.
    """

    images: Mapping[str, Volume]
    table: list[Uptake]
    notes: list[str]
    bone_hu: float
    kvp: float

    def save(self, folder: PathLike, *, keep: Iterable[Path] = (), progress: Progress = silent) -> None:
        """Write the images, uptake.csv and notes.txt, and remove such files left by an earlier result.

        No file changes until all are written. Files in `keep`, such as the user's mask, never do.
        """
        paths = replaceable_files(folder, keep)
        with ExitStack() as stack:
            stems = [stem for stem in self.images if f"{stem}.nii.gz" in paths]
            for done, stem in enumerate(stems):
                progress("Writing", done / len(stems))
                write_volume(self.images[stem], stack.enter_context(replacing(paths.pop(f"{stem}.nii.gz"))))
            if self.table:
                write_csv(
                    [_row(uptake) for uptake in self.table], stack.enter_context(replacing(paths.pop(TABLE)))
                )
            text = "".join(f"{note}\n" for note in self.notes)
            stack.enter_context(replacing(paths.pop(NOTES))).write_text(text, encoding="utf-8")
        for stale in paths.values():
            stale.unlink(missing_ok=True)


def replaceable_files(folder: PathLike, keep: Iterable[Path] = ()) -> dict[str, Path]:
    """Create the folder, and return the writable path of each of `FILES` that is not in `keep`."""
    make_folder(folder)
    kept = [file for file in keep if file.exists()]
    paths = [Path(folder, name) for name in FILES]
    paths = [path for path in paths if not (path.exists() and any(path.samefile(file) for file in kept))]
    check_outputs(paths)
    return {path.name: path for path in paths}


def _row(uptake: Uptake) -> dict[str, str | float]:
    return {
        name.replace("_after", "_after_estimate"): value if isinstance(value, str) else float(f"{value:.5g}")
        for name, value in uptake._asdict().items()
    }

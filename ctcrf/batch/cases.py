"""The cases of a cohort, from a folder or from a table that a spreadsheet saved."""

import csv
import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import charset_normalizer

from ctcrf.errors import InputError
from ctcrf.files import PathLike
from ctcrf.io.formats import extension, is_image, stem

_SCAN_COLUMNS = (
    "input",
    "ct",
    "scan",
    "image",
    "path",
    "ct_path",
    "input_path",
    "file",
    "filename",
    "folder",
)
_NAME_COLUMNS = ("case", "name", "case_id", "case_name", "id", "subject", "patient_id", "patient")
_UNSAFE = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)


@dataclass(frozen=True)
class Entry:
    """One case of a cohort.

    Attributes:
        name: What the summary calls it.
        source: Its scan's file or DICOM folder.
        series: Its own choice of series, if any.
        hu_shift: Its own shift of values, if any.
        files: Its own input files for the job, by the name of the job's setting.
        problem: Why it cannot be run, if that is known already.
    """

    name: str
    source: Path
    series: str | None = None
    hu_shift: float | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    problem: str = ""

    @property
    def folder_name(self) -> str:
        """The name itself if every system allows it for a folder, and otherwise a safe one made from it."""
        safe = _UNSAFE.sub("_", self.name)[:60]
        digest = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:8]
        return safe if safe == self.name else f"{safe}-{digest}"


def list_cases(source: PathLike, file_columns: Sequence[str] = (), skip: Path | None = None) -> list[Entry]:
    """List the cases in a folder or a CSV table.

    Args:
        source: A folder whose image files and subfolders are one case each, or a table with one in each row.
        file_columns: Further columns of the table that name input files.
        skip: A folder that holds results, and no case.
    """
    source = Path(source).absolute()
    try:
        entries = _folder_entries(source, skip) if source.is_dir() else _table_entries(source, file_columns)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    if not entries:
        raise InputError(
            f"{source} holds no case. Give a folder of image files or DICOM folders, or a CSV table."
        )
    uses = Counter(entry.name.casefold() for entry in entries if not entry.problem)
    shared = "Several cases have this name, so none of them was run. Give each its own."
    return [replace(e, problem=e.problem or shared) if uses[e.name.casefold()] > 1 else e for e in entries]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _folder_entries(folder: Path, skip: Path | None) -> list[Entry]:
    entries = []
    for path in _visible(folder):
        if path.is_dir() and path.resolve() != (skip and skip.resolve()):
            entries.append(_subfolder_entry(path.name, path))
        elif is_image(path) and extension(path) != ".seg.nrrd":
            entries.append(Entry(stem(path), path))
    return entries


def _subfolder_entry(name: str, folder: Path) -> Entry:
    """Take the image called ct, or an image that is all alone, or else the folder as DICOM."""
    try:
        contents = _visible(folder)
    except OSError as error:
        return Entry(name, folder, problem=f"Cannot read {folder}: {error.strerror}.")
    images = [path for path in contents if is_image(path) and extension(path) != ".seg.nrrd"]
    others = [
        path for path in contents if not is_image(path) and path.suffix not in (".json", ".txt", ".raw")
    ]
    scans = [path for path in images if stem(path).casefold() == "ct"] or ([] if others else images)
    if len(scans) > 1:
        return Entry(
            name, folder, problem=f"{folder} holds several images. Call the scan ct, or use a table."
        )
    return Entry(name, scans[0] if scans else folder)


def _table_entries(path: Path, file_columns: Sequence[str]) -> list[Entry]:
    columns, rows = _table(path)
    scan_column, name_column = (
        next((c for c in known if c in columns), "") for known in (_SCAN_COLUMNS, _NAME_COLUMNS)
    )
    for column in (scan_column, name_column, "series", "hu_shift", *file_columns):
        if column and columns.count(column) > 1:
            raise InputError(f'{path} has two columns called "{column}". Keep one.')
    entries = []
    for line, cells in rows:
        row = {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}
        source = _located(row.get(scan_column, ""), path)
        name = row.get(name_column) or (_name_of(source) if scan_column in row else f"line {line}")
        try:
            if any(cells[len(columns) :]):
                raise ValueError("has more cells than the header; put text with a separator in quotes")
            if scan_column not in row:
                raise ValueError(f'has nothing in the column "{scan_column}"')
            entry = _subfolder_entry(name, source) if source.is_dir() else Entry(name, source)
            files = {column: _located(row[column], path) for column in file_columns if column in row}
            entries.append(replace(entry, series=_series(row), hu_shift=_shift(row), files=files))
        except (ValueError, OSError) as error:
            entries.append(Entry(name, source, problem=f"Line {line} of {path.name} {error}."))
    return entries


def _table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Return the column names, and the rows below them with their line numbers. Titles may come first."""
    data = path.read_bytes()
    text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    tables = []
    for separator in ",;\t|":
        rows = _rows(str(text or ""), separator, path)
        for _, cells in rows:
            columns = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells]
            if set(columns) & set(_SCAN_COLUMNS):
                tables.append((columns, list(rows)))
    if not tables:
        raise InputError(
            f'{path} is no table of cases: save it as CSV, with a column "input" that gives the scans.'
        )
    return max(tables, key=lambda table: len(table[0]))


def _rows(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of {path} is not CSV ({error}).") from error


def _located(cell: str, table: Path) -> Path:
    """Read a path as relative to the table, with either kind of slash, and without Explorer's quotes."""
    return table.parent / cell.strip('"').replace("\\", "/")


def _name_of(source: Path) -> str:
    name = stem(source) if is_image(source) else source.name
    return source.parent.name if name.casefold() in ("ct", "dicom", "dicomdir") else name


def _series(row: Mapping[str, str]) -> str | None:
    """Read the series, of which a column with blanks may have made a decimal number."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", row.get("series", "")) or None


def _shift(row: Mapping[str, str]) -> float | None:
    if "hu_shift" not in row:
        return None
    whole = re.fullmatch(r"([+-]?\d+)([.,]00?)?", row["hu_shift"].replace("\N{MINUS SIGN}", "-"))
    if whole is None:
        raise ValueError(f'has the hu_shift "{row["hu_shift"]}"; write a plain whole number, such as 1024')
    return float(whole[1])

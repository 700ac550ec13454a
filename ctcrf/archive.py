"""The file format of models and sessions: a ZIP of arrays and a JSON header, never a pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ctcrf.errors import InputError
from ctcrf.files import PathLike, replacing

Arrays = dict[str, np.ndarray]
LARGEST_BYTES = 16 * 2**30
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, RuntimeError)


def save_archive(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write a file of some `kind`, such as "bone model", atomically. Equal content gives equal bytes."""
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
    ):
        with file.open("header.json", "w") as member:
            member.write(json.dumps({"kind": kind, "version": version, **header}).encode())
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def open_archive(path: PathLike, kind: str, version: int) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Yield the header and arrays of a file of `kind`, in format `version` or older.

    Build the object inside the block: a missing or malformed entry is then reported as damage.
    """
    try:
        with zipfile.ZipFile(path) as file:
            if sum(member.file_size for member in file.infolist()) > LARGEST_BYTES:
                raise InputError(f"{path} unpacks to more than {LARGEST_BYTES >> 30} GB: it is no {kind}.")
            header = json.loads(file.read("header.json"))
            if header["kind"] != kind:
                raise InputError(f"{path} is a file of the wrong kind: {header['kind']}, not {kind}.")
            if header["version"] > version:
                raise InputError(
                    f"{path} has the newer format {header['version']}; this release reads up to {version}. "
                    "Update ctcrf."
                )
            names = [name for name in file.namelist() if name.endswith(".npy")]
            arrays = {name[:-4]: np.load(file.open(name), allow_pickle=False) for name in names}
        yield header, arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (*_DAMAGE, MemoryError) as error:
        raise InputError(f"{path} is damaged, or is no {kind} file ({error}).") from error


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """File one part's arrays under a name."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Take out what `prefixed` filed."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}

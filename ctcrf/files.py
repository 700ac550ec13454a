"""Writing files so that none is ever seen half written."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from ctcrf.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same file name, which replaces `path` if the block succeeds."""
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".ctcrf-", dir=target.parent) as folder:
            scratch = Path(folder, target.name)
            yield scratch
            os.replace(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


def make_folder(folder: PathLike) -> None:
    """Make a folder and its parents, unless they exist."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error

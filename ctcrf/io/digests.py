"""Short digests that tell files apart without naming them."""

import hashlib
from pathlib import Path

from ctcrf.errors import InputError
from ctcrf.io.formats import files_under

_BLOCK_BYTES = 4096


def digest(*paths: Path) -> str:
    """Return the start of the SHA-256 of the files' contents."""
    total = hashlib.sha256()
    for path in paths:
        try:
            total.update(path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return f"sha256:{total.hexdigest()[:16]}"


def fingerprint(source: Path, choice: str) -> str:
    """Identify a scan, and a `choice` within it, by samples of its files, wherever they lie."""
    files = files_under(source) if source.is_dir() else [source]
    blocks = max(256 // max(len(files), 1), 2)
    samples = sorted(_sampled(path, blocks) for path in files)
    return hashlib.sha256(b"".join([choice.encode(errors="replace"), *samples])).hexdigest()[:16]


def _sampled(path: Path, blocks: int) -> bytes:
    """Digest evenly spread blocks up to the very end, where gzip keeps a checksum of everything."""
    try:
        with open(path, "rb") as file:
            size = file.seek(0, 2)
            total = hashlib.sha256(str(size).encode())
            for block in range(1, blocks + 1):
                file.seek(max(size * block // blocks - _BLOCK_BYTES, 0))
                total.update(file.read(_BLOCK_BYTES))
    except OSError:  # Whether the scan needs this file is for its reader to say.
        return b""
    return total.digest()

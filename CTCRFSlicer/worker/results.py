"""Work on a finished label map that would hold up Slicer's window: cropping and measuring."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from isal import isal_zlib

from ctcrf.measure import measure
from ctcrf.progress import Progress
from ctcrf.structures import Structure
from ctcrf.volume import Volume
from CTCRFSlicer.worker.layers import Layer, fingerprint
from CTCRFSlicer.worker.messages import Result


def model_version(path: str) -> tuple[str, int]:
    """Identify a model file so that replacing it counts as a change of settings."""
    return path, Path(path).stat().st_mtime_ns if Path(path).is_file() else 0


def nothing(state: SimpleNamespace, progress: Progress) -> None:
    """Do no work. The scan that comes with this task takes the place of the patient's."""


def pack(
    ct: Volume,
    labels: Volume,
    structures: Sequence[Structure],
    start: tuple[int, ...] = (0, 0, 0),
) -> Result:
    """Prepare labels for the scene. `ct` begins at `start` in the scan."""

    def crop() -> tuple[Layer, str]:
        layer = Layer(labels.array, start, {}).trimmed().copy()
        return layer, fingerprint([layer], isal_zlib.crc32)

    with ThreadPoolExecutor(1) as beside:
        cropped = beside.submit(crop)
        measurements = measure(ct, labels, structures)
    present = [each for each, row in zip(structures, measurements, strict=True) if row.volume_ml > 0]
    return Result(*cropped.result(), present, measurements)

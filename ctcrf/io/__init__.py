"""Reading scans and labels, and writing results. A file's extension picks its format.

Names load on first use, so that a format's libraries are imported only by those who need them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctcrf.io.images import write_volume
    from ctcrf.io.labels import read_labels
    from ctcrf.io.outputs import check_outputs, write_labels
    from ctcrf.io.preview import write_preview
    from ctcrf.io.scans import Scan, read_scan, read_volume

__all__ = [
    "Scan",
    "check_outputs",
    "read_labels",
    "read_scan",
    "read_volume",
    "write_labels",
    "write_preview",
    "write_volume",
]
_HOMES = ("scans", "images", "outputs", "labels", "preview")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ctcrf.io' has no attribute {name!r}")
    modules = (import_module(f"ctcrf.io.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))

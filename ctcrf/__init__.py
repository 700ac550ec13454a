"""Bone and abdominal organ segmentation in CT with conditional random fields.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "BoneModel": "bone.model",
    "BoneSession": "bone.session",
    "Cancelled": "errors",
    "InputError": "errors",
    "OrganModel": "organs.model",
    "OrganSession": "organs.session",
    "Volume": "volume",
    "correct_attenuation": "pet.correction",
    "segment_bone": "bone.session",
    "segment_organs": "organs.session",
    "split_cortex": "bone.cortex",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctcrf' has no attribute {name!r}")
    return getattr(import_module(f"ctcrf.{_HOMES[name]}"), name)

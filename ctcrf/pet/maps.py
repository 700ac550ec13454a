"""The CT with uniform bone, and the attenuation maps on the CT's grid."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from ctcrf import grid
from ctcrf.errors import InputError
from ctcrf.parallel import thread_map
from ctcrf.pet.bilinear import Bilinear
from ctcrf.structures import BONE
from ctcrf.volume import Volume

BoneValue: TypeAlias = Literal["patient", "generic"] | float
_SLAB = 64


@dataclass(frozen=True, eq=False)
class Maps:
    """What the maps are made from. Each is twice the size of the CT, so it is made only when needed.

    Attributes:
        ct: Hounsfield units, with padding as air.
        bone: Labels on the same grid. Only bone is altered, not metal.
        bone_hu: The value that all bone gets.
        rule: The conversion for the CT's tube voltage.
    """

    ct: Volume
    bone: Volume
    bone_hu: float
    rule: Bilinear

    def uniform_ct(self, source: Volume) -> Volume:
        """Return a copy of the CT as the user gave it, with all bone at one value."""
        array = source.array.astype(np.result_type(source.array.dtype, np.int16))
        array[self.bone.array == BONE.label] = self.bone_hu
        return source.with_array(array)

    def mu(self, *, uniform: bool) -> Volume:
        """Return attenuation at 511 keV per cm, with uniform bone or from the unaltered CT."""
        table = self.rule.mu(np.arange(2**16, dtype=np.uint16).view(np.int16))
        mu = np.empty(self.ct.shape, np.float32)

        def convert(k: int) -> None:
            table.take(self.ct.array[k], out=mu[k], mode="wrap")
            if uniform:
                mu[k][self.bone.array[k] == BONE.label] = table[int(self.bone_hu)]

        thread_map(convert, range(len(mu)))
        return self.ct.with_array(mu)

    def coarse_mu(self, voxel_mm: float, *, uniform: bool) -> Volume:
        """Return `mu` averaged into voxels of at least `voxel_mm`, without ever holding all of it."""
        spacing = np.maximum(self.ct.spacing, voxel_mm)
        slabs = []
        for start in range(0, self.ct.shape[0], _SLAB):
            box = np.s_[start : start + _SLAB, :, :]
            mu = replace(self, ct=self.ct.crop(box), bone=self.bone.crop(box)).mu(uniform=uniform)
            slabs.append(grid.resample(mu, (*spacing[:2], self.ct.spacing[2])))
        return grid.resample(Volume(np.concatenate([slab.array for slab in slabs]), slabs[0].affine), spacing)


def check_bone_value(value: BoneValue) -> None:
    """Refuse a value that bone cannot be given."""
    if value not in ("patient", "generic") and (isinstance(value, str) or not -200 <= value <= 3071):
        raise InputError(f"Bone's value must be 'patient', 'generic' or -200 to 3071 HU, not {value!r}.")


def make_maps(ct: Volume, bone: Volume, value: BoneValue, rule: Bilinear) -> tuple[Maps, str]:
    """Choose bone's value, a whole CT number, and say in a sentence what is altered."""
    hu = ct.array[bone.array == BONE.label]
    if not hu.size:
        return Maps(ct, bone, 0.0, rule), "There is no bone in the mask, so the CT is unchanged."
    if value == "patient":
        chosen, source = round(hu.mean()), "this patient's mean"
    elif value == "generic":
        chosen, source = round(rule.generic_bone_hu), "generic bone"
    else:
        chosen, source = round(value), "as given"
    mu = rule.mu(np.array(chosen))
    note = f"{hu.size * ct.voxel_ml:.0f} ml of bone are set to {chosen} HU, or {mu:.4f} per cm ({source})."
    return Maps(ct, bone, float(chosen), rule), note

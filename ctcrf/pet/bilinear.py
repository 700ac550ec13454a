"""From Hounsfield units to attenuation at 511 keV (Carney et al., Med Phys 33(4):976-983, 2006)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ctcrf.errors import InputError

WATER_PER_CM = 0.096
GENERIC_BONE_PER_CM = 0.13
"""The whole-body bone class of MR-based correction (Wagenknecht et al., 2013)."""

TABLE = {
    80: (3.64e-5, 0.0626, 50),
    100: (4.43e-5, 0.0544, 52),
    110: (4.92e-5, 0.0488, 43),
    120: (5.10e-5, 0.0471, 47),
    130: (5.51e-5, 0.0424, 37),
    140: (5.64e-5, 0.0408, 30),
}
"""Slope, intercept and break of the upper line, by tube voltage."""


@dataclass(frozen=True)
class Bilinear:
    """Two lines: through air and water up to `break_hu`, then `slope * (HU + 1000) + intercept`."""

    slope: float
    intercept: float
    break_hu: float

    @classmethod
    def at(cls, kvp: float) -> Bilinear:
        """Return the rule for a tube voltage: interpolated within the table, its nearest row just outside."""
        if not 70 <= kvp <= 150:
            raise InputError(f"A tube voltage from 70 to 150 kVp is needed, not {kvp:g}.")
        columns = zip(*TABLE.values(), strict=True)
        return cls(*(float(np.interp(kvp, list(TABLE), column)) for column in columns))

    def mu(self, hu: np.ndarray) -> np.ndarray:
        """Return attenuation per cm as float32."""
        shifted = np.fmax(hu.astype(np.float32) + 1000, 0)
        soft = shifted * (WATER_PER_CM / 1000)
        return np.where(shifted <= self.break_hu + 1000, soft, shifted * self.slope + self.intercept)

    @property
    def generic_bone_hu(self) -> float:
        """The CT number that has generic bone's attenuation."""
        return (GENERIC_BONE_PER_CM - self.intercept) / self.slope - 1000

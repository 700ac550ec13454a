"""A scan as a PET-CT's low-dose protocol would have recorded it."""

import numpy as np
from scipy import ndimage

from ctcrf.grid import resample
from ctcrf.volume import Volume

_SLICE_MM = 5.0
_NOISE_HU = 30.0


def low_dose_copy(ct: Volume, seed: int = 0) -> Volume:
    """Average a canonical CT into 5 mm slices, and add 30 HU of noise with a grain of about 2 mm."""
    thick = resample(ct, (*ct.spacing[:2], max(_SLICE_MM, ct.spacing[2])))
    noise = np.random.default_rng(seed).standard_normal(thick.shape, np.float32)
    noise = ndimage.gaussian_filter(noise, (0, *(0.8 / ct.spacing[1::-1])))
    return thick.with_array(np.round(thick.array + _NOISE_HU / noise.std() * noise).astype(np.int16))

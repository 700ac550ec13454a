"""Bringing an attenuation map to a PET's grid and resolution."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ctcrf.orientation import canonical
from ctcrf.volume import Volume

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


def usual_fwhm_mm(pet: Volume) -> float:
    """Guess a PET's resolution, which DICOM does not record, from its pixel size."""
    return round(float(np.clip(1.5 * canonical(pet).spacing[:2].max(), 4, 8)), 1)


def blur(mu: Volume, fwhm_mm: float) -> Volume:
    """Blur a map with voxels of half `fwhm_mm` or more, so that `sample` gives it that resolution.

    Air is added around the slices, for the blur to spread into.
    """
    coarse = canonical(mu)
    coarse = pad_slices(coarse, np.full((2, 2), np.ceil(fwhm_mm / coarse.spacing[:2].min()) + 1, int))
    # Averaging into coarse voxels and interpolating between them add a variance of 1/12 + 1/6 voxels.
    variance = (fwhm_mm / FWHM_PER_SIGMA / coarse.spacing[::-1]) ** 2 - 1 / 4
    return coarse.with_array(ndimage.gaussian_filter(coarse.array, np.sqrt(variance.clip(0)), mode="nearest"))


def pad_slices(volume: Volume, margins: np.ndarray) -> Volume:
    """Surround each slice with zeros: `margins` holds the voxels before and after, along j and along i."""
    return volume.with_block(np.pad(volume.array, [(0, 0), *margins.tolist()]), [0, *-margins[:, 0]])


def sample(mu: Volume, like: Volume) -> np.ndarray:
    """Interpolate a map at the voxels of `like`. Its first and last slices continue beyond its ends."""
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize(like.shape[::-1])
    resampler.SetOutputOrigin(like.origin.tolist())
    resampler.SetOutputSpacing(like.spacing.tolist())
    resampler.SetOutputDirection(like.direction.ravel().tolist())
    resampler.UseNearestNeighborExtrapolatorOn()
    return sitk.GetArrayFromImage(resampler.Execute(mu.to_sitk()))

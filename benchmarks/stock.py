"""The bone peer: the paper's first stage, put together from stock library calls."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ctcrf.volume import Volume


def stock_supervoxels(ct: Volume) -> np.ndarray:
    """Resample, take the gradient, close its gaps with the 85th percentile, and flood it from level 6."""
    image = ct.to_sitk()
    spacing = 2.0, 2.0, max(2.0, ct.spacing[2])
    size = np.round(ct.spacing * ct.shape[::-1] / spacing).astype(int).tolist()
    image = sitk.Resample(
        image,
        size,
        outputOrigin=image.GetOrigin(),
        outputSpacing=spacing,
        outputDirection=image.GetDirection(),
        defaultPixelValue=-1024,
        outputPixelType=sitk.sitkFloat32,
    )
    gradient = sitk.GetArrayFromImage(sitk.GradientMagnitudeRecursiveGaussian(image, 2.0))
    closed = np.maximum(gradient, ndimage.percentile_filter(gradient, 85, size=5))
    basins = sitk.MorphologicalWatershed(sitk.GetImageFromArray(closed), 6, markWatershedLine=False)
    return sitk.GetArrayFromImage(basins)

"""Whether one patient gives one skeleton, however the scan was made."""

import numpy as np
import SimpleITK as sitk

from ctcrf.bone.model import BoneModel
from ctcrf.bone.training.low_dose import low_dose_copy
from ctcrf.grid import resample
from ctcrf.metrics import dice
from ctcrf.volume import Volume

_ALIGN_MM = 3.0


def low_dose_dice(ct: Volume, model: BoneModel) -> float:
    """Compare the result for a prepared CT with that for its low-dose copy, on the copy's grid."""
    copy = model.predict(low_dose_copy(ct))
    return _dice_on(copy, model.predict(ct), sitk.Transform())


def phase_dice(first: Volume, second: Volume, model: BoneModel) -> float:
    """Compare the results for two prepared CTs of one patient, where both reach, once aligned.

    The alignment looks at the scans alone: rigid, then a coarse spline, since ribs move with breathing.
    """
    if first.voxel_ml < second.voxel_ml:
        first, second = second, first
    return _dice_on(model.predict(first), model.predict(second), _align(first, second))


def _dice_on(fixed: Volume, moving: Volume, transform: sitk.Transform) -> float:
    mask = moving.with_array((moving.array == 1).astype(np.float32)).to_sitk()
    moved = sitk.GetArrayFromImage(sitk.Resample(mask, fixed.to_sitk(), transform, sitk.sitkLinear, -1))
    return dice(moved >= 0.5, (fixed.array == 1) & (moved >= 0))


def _align(fixed: Volume, moving: Volume) -> sitk.Transform:
    images = [resample(ct.with_array(ct.array.clip(100, 600)), _ALIGN_MM).to_sitk() for ct in (fixed, moving)]
    rigid, spline = sitk.Euler3DTransform(), sitk.BSplineTransformInitializer(images[0], [4, 3, 3])
    rigid.SetCenter(fixed.to_world(np.array(fixed.shape) / 2).tolist())
    near_bone = sitk.BinaryDilate(images[0] > 200, [1, 1, 1])
    for transform, shrink in ((rigid, [4, 2]), (spline, [1])):
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMeanSquares()
        method.SetMetricFixedMask(near_bone)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetShrinkFactorsPerLevel(shrink)
        method.SetSmoothingSigmasPerLevel([_ALIGN_MM * (factor - 0.5) for factor in shrink])
        method.SetInitialTransform(transform)
        if transform is rigid:
            method.SetOptimizerAsRegularStepGradientDescent(4, 0.01, 100)
            method.SetOptimizerScalesFromPhysicalShift()
        else:
            method.SetMovingInitialTransform(rigid)
            method.SetMetricSamplingStrategy(method.RANDOM)
            method.SetMetricSamplingPercentage(0.15, seed=1)
            method.SetOptimizerAsLBFGSB(numberOfIterations=25, lowerBound=-15, upperBound=15)
        method.Execute(*images)
    return sitk.CompositeTransform([rigid, spline])

"""The Slicer logic classes as benchmark cases: on Slicer's MRML libraries, with the real worker process.

Nothing is drawn, so the times leave out rendering.
"""

import atexit
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ctcrf.structures import PAINTED_BACKGROUND
from ctcrf.volume import Volume

ROOT = Path(__file__).resolve().parents[1]


def prepare(feature: str, ct: Volume, extra: dict[str, Any]) -> Callable[[], dict[str, float]]:
    """Load the scan and warm the worker. Return the call to time, from the click to the result in the scene.

    That call reports `blocked_s`, the longest stretch in which Slicer's window could not have answered.
    """
    _start_slicer()
    volume = _add_volume(ct)
    start = _organs(feature, volume, extra) if feature.startswith("organs") else _bone(feature, volume, extra)

    def timed() -> dict[str, float]:
        moments = [time.perf_counter()]
        job = start()
        while not job.done:
            moments.append(time.perf_counter())
            job.worker.poll()
        job.wait()
        return {"blocked_s": float(np.diff([*moments, time.perf_counter()]).max())}

    return timed


def _start_slicer() -> None:
    sys.path += [str(ROOT / name) for name in ("Testing/slicer_tests", "BoneSegCRF", "AbdominalOrganCRF")]
    application, stack = import_module("standin.application"), ExitStack()
    application.start()
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    stack.enter_context(application.workersOnThisPython(folder))
    atexit.register(stack.close)


def _add_volume(volume: Volume) -> Any:
    import slicer

    from CTCRFSlicer import volumes

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    volumes.fillVolumeNode(node, volume)
    return node


def _bone(feature: str, volume: Any, extra: dict[str, Any]) -> Callable[[], Any]:
    from BoneSegCRFLib.attenuation import AttenuationOptions
    from BoneSegCRFLib.logic import BoneSegCRFLogic, Options

    from CTCRFSlicer import segments
    from CTCRFSlicer.worker.layers import Layer

    logic = BoneSegCRFLogic()
    logic.warmUp().wait()
    if feature == "attenuation":
        options = AttenuationOptions(pet=_add_volume(extra["pet"]), petState="corrected")
        return lambda: logic.correctAttenuation(volume, options)
    if feature != "bone":
        (bone,) = segments.readLayers(logic.segment(volume).wait(), volume)
        voxels = np.argwhere(bone.array)
        place = tuple((voxels[len(voxels) // 2] + bone.start).tolist())
        mark = Layer(np.full((1, 1, 1), PAINTED_BACKGROUND, np.uint8), place, {})
        segments.writeLayer(logic.marks(volume), volume, mark)
    if feature == "bone-learn":
        logic.segment(volume).wait()
        return lambda: logic.saveModel(volume, extra["model"])
    return lambda: logic.segment(volume, Options(extra["method"]))


def _organs(feature: str, volume: Any, extra: dict[str, Any]) -> Callable[[], Any]:
    from AbdominalOrganCRFLib.logic import AbdominalOrganCRFLogic, Options

    from CTCRFSlicer import segments
    from CTCRFSlicer.worker.layers import Layer

    logic = AbdominalOrganCRFLogic()
    logic.warmUp().wait()

    def label(slices: Volume) -> None:
        labels = logic.labels(volume)
        segments.writeLayer(labels.node, volume, Layer(slices.array, (0, 0, 0), {}).trimmed().copy())
        for index in np.flatnonzero(slices.array.any(axis=(1, 2))).tolist():
            labels.accept("axial", index)

    if extra.get("slices") is not None:
        label(extra["slices"])
    if feature == "organs-update":
        logic.update(volume).wait()
        label(extra["more_slices"])
    if feature == "organs-learn":
        logic.update(volume).wait()
        return lambda: logic.saveModel(volume, extra["model"])
    return lambda: logic.update(volume, Options(extra["method"]))

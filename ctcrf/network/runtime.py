"""Running a network. This is the only place that imports onnxruntime."""

import os

import numpy as np

from ctcrf.errors import InputError

# onnxruntime reports to Microsoft from the moment it is imported, unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

MOST_CALLS = 4
"""Calls at one time, however many cores there are: each needs about 200 MB."""


class Network:
    """An ONNX network from a 3D block to one 3D map per class.

    A call uses one thread, because onnxruntime's sums depend on the number; several may call at once.
    The memory of the largest calls is held until the object is dropped.
    """

    def __init__(self, onnx: np.ndarray) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # Blocks differ in size, so there is no pattern to reuse.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(onnx.tobytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no narrower base class in common.
            raise InputError("The model's network is damaged.") from error

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """Map a (k, j, i) block to (classes, k, j, i) logits."""
        feed = {"image": np.ascontiguousarray(block[None, None], np.float32)}
        return self._session.run(None, feed)[0][0]

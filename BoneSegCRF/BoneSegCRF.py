"""Registers the BoneSegCRF module with 3D Slicer."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout the shared packages lie one folder up; once installed, beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "CTCRFSlicer").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

from BoneSegCRFLib.logic import BoneSegCRFLogic  # noqa: E402
from BoneSegCRFLib.selftest import BoneSegCRFTest  # noqa: E402
from BoneSegCRFLib.widget import BoneSegCRFWidget  # noqa: E402

__all__ = ["BoneSegCRF", "BoneSegCRFLogic", "BoneSegCRFTest", "BoneSegCRFWidget"]


class BoneSegCRF(ScriptedLoadableModule):
    """The module's entry in Slicer's list."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Bone Segmentation (CRF)"
        parent.categories = ["Segmentation"]
        parent.contributors = ["The ctcrf developers"]
        parent.helpText = (
            "<p>Finds the skeleton in a CT. Choose the scan and press <b>Apply</b>. Where the result is "
            "wrong, mark the place under <b>Correct</b>. <b>PET attenuation</b> makes attenuation maps "
            "from the bone.</p><p>Everything runs on this computer, without a GPU. For research use only.</p>"
        )
        parent.acknowledgementText = (
            "Implements Lu, Wu, Lay, Liu, Nogues and Summers, <i>Accurate 3D Bone Segmentation in "
            "Challenging CT Images: Bottom-up Parsing and Contextualized Optimization</i>. The model card "
            "in the documentation credits the public scans that the model learnt from."
        )

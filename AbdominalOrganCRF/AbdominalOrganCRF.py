"""Registers the AbdominalOrganCRF module with 3D Slicer."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout the shared packages lie one folder up; once installed, beside this file.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "CTCRFSlicer").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

from AbdominalOrganCRFLib.logic import AbdominalOrganCRFLogic  # noqa: E402
from AbdominalOrganCRFLib.selftest import AbdominalOrganCRFTest  # noqa: E402
from AbdominalOrganCRFLib.widget import AbdominalOrganCRFWidget  # noqa: E402

__all__ = ["AbdominalOrganCRF", "AbdominalOrganCRFLogic", "AbdominalOrganCRFTest", "AbdominalOrganCRFWidget"]


class AbdominalOrganCRF(ScriptedLoadableModule):
    """The module's entry in Slicer's list."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Abdominal Organ Segmentation (CRF)"
        parent.categories = ["Segmentation"]
        parent.contributors = ["The ctcrf developers"]
        parent.helpText = (
            "<p>Segments the liver, kidneys, gallbladder and spleen in a CT, and learns from you. Press "
            "<b>Segment automatically</b>, paint over what is wrong on a slice, and press <b>A</b> to accept "
            "that slice. <b>N</b> goes to the slice that should help most. <b>Finish</b> leaves an ordinary "
            "segmentation.</p><p>Everything runs on this computer, without a GPU. For research use only.</p>"
        )
        parent.acknowledgementText = (
            "Implements Bhole, Morsillo and Pal, <i>3D Segmentation in CT Imagery with Conditional Random "
            "Fields and Histograms of Oriented Gradients</i>. The model card in the documentation credits "
            "the public scans that the model learnt from."
        )

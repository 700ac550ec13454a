"""Scans to try the modules on."""

import slicer

from CTCRFSlicer import views, volumes
from CTCRFSlicer.volumes import Node


def loadPhantom(spacing_mm: float = 2.5) -> Node:
    """Add a generated torso, which needs no network."""
    from ctcrf.phantom import make_phantom

    name = slicer.mrmlScene.GenerateUniqueName("Phantom")
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    volumes.fillVolumeNode(node, make_phantom(spacing_mm=spacing_mm).ct)
    node.CreateDefaultDisplayNodes()
    views.colourMap(node, views.GREY, -200, 400)
    return node


def downloadSample(name: str) -> Node:
    """Add one of Slicer's sample scans, which Slicer downloads once."""
    import SampleData

    return SampleData.downloadSample(name)

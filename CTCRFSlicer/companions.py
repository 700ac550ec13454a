"""The nodes that belong to a scan: its results, labels and tables. They are saved with the scene."""

import slicer

from ctcrf.errors import InputError
from CTCRFSlicer.volumes import Node

FORMAT = 1
_ROLE, _SCAN, _FORMAT, _AWAY = "CTCRF.Role", "CTCRF.Scan", "CTCRF.Format", "CTCRF.PutAway"


def find(volume: Node, role: str) -> Node:
    """Return the node that plays `role` for a volume, or None."""
    if volume is None:
        return None
    for node in slicer.mrmlScene.GetNodes():
        if node.GetAttribute(_ROLE) == role and node.GetNodeReferenceID(_SCAN) == volume.GetID():
            if int(node.GetAttribute(_FORMAT)) > FORMAT:
                raise InputError(f"{node.GetName()} was saved by a newer release. Update this extension.")
            return node
    return None


def create(volume: Node, role: str, className: str) -> Node:
    """Add a node for a role. It is named after the volume and the role."""
    name = slicer.mrmlScene.GenerateUniqueName(f"{volume.GetName()} {role}")
    node = slicer.mrmlScene.AddNewNodeByClass(className, name)
    node.SetAttribute(_ROLE, role)
    node.SetAttribute(_FORMAT, str(FORMAT))
    node.SetNodeReferenceID(_SCAN, volume.GetID())
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    return node


def obtain(volume: Node, role: str, className: str) -> Node:
    """Return the node for a role, adding it if there is none."""
    return find(volume, role) or create(volume, role, className)


def release(node: Node) -> None:
    """Hand a node over to the user: the modules will not write to it again."""
    node.RemoveAttribute(_ROLE)


def putAway(node: Node, away: bool) -> None:
    """Hide a node until further notice, or bring it back. It stays listed: Slicer saves no unlisted node."""
    node.SetAttribute(_AWAY, "yes" if away else "")
    node.SetDisplayVisibility(not away)


def isPutAway(node: Node) -> bool:
    """Say whether a node was put away."""
    return bool(node.GetAttribute(_AWAY))


def showOnly(volume: Node, roles: tuple[str, ...]) -> None:
    """Show the nodes with these roles for one volume, and hide those of the other volumes."""
    for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
        if node.GetAttribute(_ROLE) in roles and not isPutAway(node):
            node.SetDisplayVisibility(node.GetNodeReference(_SCAN) is volume)

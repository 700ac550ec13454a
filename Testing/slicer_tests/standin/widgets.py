"""The few CTK and Slicer widgets that the modules use, over real MRML nodes and the real editor logic."""

from typing import ClassVar

import slicer
from PySide6 import QtCore, QtWidgets


class Imitation(QtWidgets.QWidget):
    PROPERTIES: ClassVar = {}

    def __init__(self):
        super().__init__()
        vars(self).update({name: value for name, value in self.PROPERTIES.items() if value is not ...})


class ctkCollapsibleButton(Imitation):
    PROPERTIES: ClassVar = {"text": "", "collapsed": False}


class ctkPathLineEdit(Imitation):
    PROPERTIES: ClassVar = dict.fromkeys(["nameFilters", "showHistoryButton", "sizeAdjustPolicy"])
    PROPERTIES |= {"currentPath": ""}
    SIGNALS = ("currentPathChanged(QString)",)
    AdjustToMinimumContentsLength = 2
    currentPathChanged = QtCore.Signal(str)

    def setCurrentPath(self, path):
        self.currentPath = path
        self.currentPathChanged.emit(path)


class qMRMLTableView(QtWidgets.QTableView):
    def setMRMLScene(self, scene):
        self._scene = scene

    def setMRMLTableNode(self, node):
        assert node is None or self._scene.IsNodePresent(node)
        self._node = node

    def mrmlTableNode(self):
        return self._node


class qMRMLNodeComboBox(Imitation):
    PROPERTIES: ClassVar = dict.fromkeys(["nodeTypes", "showChildNodeTypes", "addEnabled", "removeEnabled"])
    PROPERTIES |= {"noneEnabled": False, "noneDisplay": "None", "currentNodeID": ...}
    SIGNALS = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = QtCore.Signal(object)
    _node = None

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            scene.AddObserver(event, lambda *_: self.setCurrentNode(self._node))
        self.setCurrentNode(None)

    def setCurrentNode(self, node):
        listed = [each for each in self._scene.GetNodes() if each.GetClassName() in self.nodeTypes]
        if node not in listed:
            node = listed[0] if listed and not self.noneEnabled else None
        if node is not self._node:
            self._node = node
            self.currentNodeChanged.emit(node)

    def currentNode(self):
        return self._node

    @property
    def currentNodeID(self):
        return self._node.GetID() if self._node else ""


class qSlicerSegmentEditorAbstractEffect(QtCore.QObject):
    ModificationModeAdd = slicer.vtkSlicerSegmentEditorLogic.ModificationModeAdd

    def __init__(self, logic):
        super().__init__()
        self._logic = logic

    def defaultModifierLabelmap(self):
        self._logic.UpdateReferenceGeometryImage()
        self._logic.ResetModifierLabelmapToDefault()
        return self._logic.GetModifierLabelmap()

    def modifySelectedSegmentByLabelmap(self, labelmap, mode):
        node, segment = self._logic.GetSegmentationNode(), self._logic.GetCurrentSegmentID()
        self._logic.ModifySegmentByLabelmap(node, segment, labelmap, mode, False, False)


class qMRMLSegmentEditorWidget(Imitation):
    PROPERTIES: ClassVar = dict.fromkeys(
        [
            "unorderedEffectsVisible",
            "segmentationNodeSelectorVisible",
            "sourceVolumeNodeSelectorVisible",
            "switchToSegmentationsButtonVisible",
            "specifyGeometryButtonVisible",
            "maskingSectionVisible",
            "show3DButtonVisible",
            "maximumNumberOfUndoStates",
        ]
    )
    _parameters = None

    def setMRMLScene(self, scene):
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self._logic.SetMRMLScene(scene)
        self._history = slicer.vtkSegmentationHistory()
        self._logic.SetSegmentationHistory(self._history)

    def setEffectNameOrder(self, names):
        self._effects = names

    def setMRMLSegmentEditorNode(self, node):
        self._parameters = node
        self._logic.SetSegmentEditorNode(node)

    def mrmlSegmentEditorNode(self):
        return self._parameters

    def setSegmentationNode(self, node):
        assert self._parameters, "the editor needs its parameter node first"
        self._logic.SetSegmentationNode(node)
        self._history.SetSegmentation(node.GetSegmentation() if node else None)

    def segmentationNode(self):
        return self._parameters.GetSegmentationNode() if self._parameters else None

    def setSourceVolumeNode(self, node):
        assert self.segmentationNode(), "the editor needs its segmentation first"
        self._logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, identifier):
        assert self.segmentationNode().GetSegmentation().GetSegment(identifier)
        self._logic.SetCurrentSegmentID(identifier)

    def currentSegmentID(self):
        return self._logic.GetCurrentSegmentID()

    def setActiveEffectByName(self, name):
        assert name in self._effects
        self._parameters.SetActiveEffectName(name)

    def setActiveEffect(self, effect):
        assert effect is None
        self._parameters.SetActiveEffectName("")

    def activeEffect(self):
        painting = self._parameters.GetActiveEffectName() == "Paint"
        return qSlicerSegmentEditorAbstractEffect(self._logic) if painting else None

    def saveStateForUndo(self):
        self._logic.SaveStateForUndo()

    def undo(self):
        self._logic.Undo()

    def redo(self):
        self._logic.Redo()

    def removeViewObservations(self):
        """There are no views to observe, and no keys to take."""

    installKeyboardShortcuts = uninstallKeyboardShortcuts = removeViewObservations

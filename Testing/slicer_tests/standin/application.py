"""`slicer.app`, the scene, `qt`, `ctk` and the scripted-module base classes."""

import importlib
import os
import sys
import tempfile
import unittest
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from unittest import mock

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets

from standin import widgets
from standin.pythonqt import Class, wrap

QT_CLASSES = """Qt QCheckBox QComboBox QFileDialog QFormLayout QHBoxLayout QKeySequence QLabel QListView
    QListWidget QMenu QProgressBar QPushButton QShortcut QSizePolicy QSpinBox QStandardPaths QTimer QWidget"""
OPEN = {}
"""The modules' widgets, by module name."""


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """Slicer adds its developer section here."""


class ScriptedLoadableModuleLogic:
    def getParameterNode(self):
        name = type(self).__name__.removesuffix("Logic")
        node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(name)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ModulePanel(widgets.Imitation):
    PROPERTIES = {"isEntered": False}  # noqa: RUF012


def getModuleWidget(name):
    if name not in OPEN:
        parent = ModulePanel()
        QtWidgets.QVBoxLayout(parent)
        OPEN[name] = getattr(importlib.import_module(name), f"{name}Widget")(wrap(parent))
        OPEN[name].setup()
        parent.show()
    return OPEN[name]


def selectModule(name):
    for widget in OPEN.values():
        if widget.parent.isEntered:
            widget.parent.isEntered = False
            widget.exit()
    widget = getModuleWidget(name)
    widget.parent.isEntered = True
    widget.enter()


def _module(name, **members):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(members)
    return module


def _startScene():
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    scratch = tempfile.TemporaryDirectory()
    cache.SetRemoteCacheDirectory(scratch.name)
    files.SetCacheManager(cache)
    scene.SetDataIOManager(files)
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    slicer.modules = SimpleNamespace(scratch=scratch)
    for name, kind in {
        "Colors": slicer.vtkMRMLColorLogic,
        "Volumes": slicer.vtkSlicerVolumesLogic,
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
        "Markups": slicer.vtkSlicerMarkupsLogic,
    }.items():
        logic = kind()
        logic.SetMRMLApplicationLogic(application)
        application.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
    views = vtk.vtkCollection()
    for name, plane in {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}.items():
        view = slicer.vtkMRMLSliceLogic()
        view.SetMRMLApplicationLogic(application)
        view.SetMRMLScene(scene)
        node = view.AddSliceNode(name)
        node.SetDefaultOrientation(plane)
        node.SetOrientation(plane)
        node.SetMappedInLayout(True)
        views.AddItem(view)
    application.SetSliceLogics(views)
    return application


def start():
    """Make `import qt`, `slicer.app` and the rest work in this process."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    qApp, application = QtWidgets.QApplication([]), _startScene()
    slicer.app = SimpleNamespace(
        processEvents=qApp.processEvents, applicationLogic=lambda: application, layoutManager=lambda: None
    )
    homes = (QtCore, QtGui, QtWidgets)
    classes = {
        name: getattr(home, name) for name in QT_CLASSES.split() for home in homes if hasattr(home, name)
    }
    _module("qt", **{name: Class(real) for name, real in classes.items()})
    ctk = _module("ctk")
    for name, real in vars(widgets).items():
        if name.startswith(("ctk", "qMRML", "qSlicer")):
            setattr(ctk if name.startswith("ctk") else slicer, name, Class(real))
    bases = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleLogic)
    _module(
        "slicer.ScriptedLoadableModule",
        ScriptedLoadableModuleTest=unittest.TestCase,
        **{base.__name__: base for base in bases},
    )
    window = wrap(QtWidgets.QMainWindow())
    vars(slicer.util).update(
        getModuleWidget=getModuleWidget,
        selectModule=selectModule,
        mainWindow=lambda: window,
        saveScene=slicer.mrmlScene.WriteToMRB,
        loadScene=lambda path: slicer.mrmlScene.ReadFromMRB(str(path)),
    )


@contextmanager
def workersOnThisPython(folder):
    """Let workers use this Python and its packages: their own package folder is there, but empty."""
    from CTCRFSlicer import requirements

    with (
        mock.patch.dict(os.environ, CTCRF_PACKAGES=str(folder)),
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=os.environ.get("NUMBA_CACHE_DIR", "")),
        mock.patch.object(requirements, "python", return_value=sys.executable),
    ):
        requirements.packageFolder().mkdir()
        yield
        while OPEN:
            OPEN.popitem()[1].cleanup()

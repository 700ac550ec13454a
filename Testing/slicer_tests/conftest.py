import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
sys.path += [str(folder) for folder in (HERE, ROOT, ROOT / "BoneSegCRF", ROOT / "AbdominalOrganCRF")]

slicer = pytest.importorskip("slicer", reason="needs slicer-core, which has no wheel for this system")

from standin import application  # noqa: E402

application.start()


@pytest.fixture(scope="session", autouse=True)
def _workers(tmp_path_factory):
    with application.workersOnThisPython(tmp_path_factory.mktemp("slicer")):
        yield


@pytest.fixture(autouse=True)
def _no_swallowed_errors(monkeypatch, caplog):
    """Qt and VTK only print what a slot or an observer raises, and the panels only log it."""
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    slicer.mrmlScene.Clear()
    yield
    slicer.app.processEvents()
    if raised:
        raise raised[0]
    assert not [record for record in caplog.get_records("call") if "Unexpected" in record.message]


@pytest.fixture(scope="session")
def phantom():
    from ctcrf.phantom import make_phantom

    return make_phantom(spacing_mm=5)


@pytest.fixture
def add_volume():
    from CTCRFSlicer import volumes

    def add(volume, name="CT"):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
        volumes.fillVolumeNode(node, volume.with_array(volume.array.copy()))
        node.CreateDefaultDisplayNodes()
        return node

    return add


@pytest.fixture
def ct(add_volume, phantom):
    return add_volume(phantom.ct)


@pytest.fixture
def open_panel():
    """Open a module. Its worker stays warm from test to test."""

    def open_module(name):
        panel = slicer.util.getModuleWidget(name)
        slicer.util.selectModule(name)
        slicer.app.processEvents()
        return panel

    return open_module


@pytest.fixture
def add_transform():
    import vtk

    def add(node):
        moved = vtk.vtkTransform()
        moved.Translate(30, -20, 50)
        moved.RotateZ(8)
        parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        parent.SetMatrixTransformToParent(moved.GetMatrix())
        node.SetAndObserveTransformNodeID(parent.GetID())
        return node

    return add


@pytest.fixture
def choose():
    """Pick a value in a drop-down list, as the user does."""

    def pick(box, value):
        assert box.findData(value) >= 0
        box.currentIndex = box.findData(value)
        box.real.activated.emit(box.currentIndex)

    return pick


@pytest.fixture
def settle():
    """Let a panel's work and its pending timers run out, and return its message."""
    from PySide6 import QtCore
    from standin.pythonqt import PROXIES

    from CTCRFSlicer.selftest import waitUntil

    def wait(panel):
        timers = [proxy.real for proxy in PROXIES.values() if isinstance(proxy.real, QtCore.QTimer)]
        waitUntil(lambda: not any(timer.isActive() for timer in timers), 300)
        return panel.message.text

    return wait


@pytest.fixture
def reopen(tmp_path):
    def save_close_and_open():
        slicer.util.saveScene(str(tmp_path / "scene.mrb"))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(tmp_path / "scene.mrb")
        slicer.app.processEvents()

    return save_close_and_open

"""The worker process: crashes, cancelling, and installing its packages."""

import io
import os
import sys
import zipfile

import numpy as np
import psutil
import pytest

from ctcrf.boxes import whole
from ctcrf.errors import Cancelled, InputError
from CTCRFSlicer import requirements
from CTCRFSlicer.jobs import Worker, WorkerError
from CTCRFSlicer.worker import channel
from CTCRFSlicer.worker.layers import Layer, compose


@pytest.fixture
def worker(tmp_path):
    worker = Worker(sys.executable, tmp_path / "pâckages 影像")
    yield worker
    worker.stop()


def mesh_a_cube(worker):
    cube = Layer(np.ones((4, 4, 4), np.uint8), (0, 0, 0), {1: 7})
    return worker.submit("meshes.surfaces", layers=[cube], matrix=np.eye(4))


def test_jobs_share_one_warm_process(worker):
    first, second = mesh_a_cube(worker), mesh_a_cube(worker)
    process = worker.processId
    assert list(second.wait()) == list(first.wait()) == [7]
    assert worker.processId == process


def test_a_killed_worker_is_reported_and_replaced(worker):
    doomed, queued = mesh_a_cube(worker), mesh_a_cube(worker)
    psutil.Process(worker.processId).kill()
    with pytest.raises(WorkerError, match="memory runs out"):
        doomed.wait()
    assert list(queued.wait()) == [7]


def test_a_fault_in_a_task_is_named(worker):
    with pytest.raises(WorkerError, match=r"TypeError.*layers"):
        worker.submit("meshes.surfaces").wait()


def test_stopping_cancels_every_job_and_ends_the_process(worker):
    jobs = [mesh_a_cube(worker), mesh_a_cube(worker)]
    process = worker.processId
    worker.stop()
    assert not psutil.pid_exists(process)
    for job in jobs:
        with pytest.raises(Cancelled):
            job.wait()


def test_a_missing_interpreter_is_named(tmp_path):
    with pytest.raises(WorkerError, match=r"Cannot start .*nowhere"):
        mesh_a_cube(Worker(str(tmp_path / "nowhere"), tmp_path)).wait()


@pytest.fixture
def local_wheel(tmp_path, monkeypatch):
    """Make pip see one tiny wheel, and no index."""
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr(
            "tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))


def test_a_failed_installation_leaves_nothing_and_can_be_repeated(worker, local_wheel):
    folder = worker.packages
    with pytest.raises(InputError, match=r"could not be installed.*absent"):
        worker.submit("install.fetch", folder=str(folder), requirements=["tiny", "absent"]).wait()
    assert not list(folder.parent.glob(f"{folder.name}*"))
    worker.submit("install.fetch", folder=str(folder), requirements=["tiny"]).wait()
    assert (folder / "tiny.py").is_file()


def test_other_requirements_get_another_folder(monkeypatch):
    before = requirements.packageFolder()
    assert "numba" in " ".join(requirements.requirements())
    assert "vtk" not in " ".join(requirements.requirements())
    monkeypatch.setattr(requirements, "requirements", lambda: ["numpy>=9"])
    assert requirements.packageFolder() != before
    assert str(before.parent) == os.environ["CTCRF_PACKAGES"]


def test_arrays_of_any_layout_pass_through_the_channel_in_order():
    array, pipe = np.arange(24, dtype=np.int16).reshape(2, 3, 4), io.BytesIO()
    arrays = [array, array.T, array[::-1, :, ::2], array[:0]]
    for message in (arrays, "next"):
        channel.send(message, pipe)
    pipe.seek(0)
    assert all(map(np.array_equal, channel.receive(pipe), arrays))
    assert channel.receive(pipe) == "next"


def test_a_message_that_breaks_off_is_not_delivered():
    pipe = io.BytesIO()
    channel.send(np.ones(100), pipe)
    with pytest.raises(EOFError):
        channel.receive(io.BytesIO(pipe.getvalue()[:-1]))


def test_runs_hold_every_voxel_and_no_empty_plane():
    array = np.zeros((9, 5, 6), np.uint8)
    array[[1, 2, 7], [0, 3, 4], [5, 1, 2]] = 1, 2, 1
    layer, box = Layer(array, (3, -1, 0), {1: 4, 2: 255}), whole((12, 5, 6))
    assert [len(run.array) for run in layer.runs()] == [2, 1]
    assert np.array_equal(compose(layer.runs(), box), compose([layer], box))

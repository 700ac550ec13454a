import csv
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import exports
import numpy as np
import psutil
import pytest
from jobs import Threshold

from ctcrf import Cancelled, InputError, io
from ctcrf.batch.cases import Entry, list_cases
from ctcrf.batch.cohort import Cohort
from ctcrf.batch.executors import LocalExecutor, dask_executor
from ctcrf.limits import memory_needed


@pytest.fixture
def cases(ct, tmp_path):
    folder = tmp_path / "in"
    exports.save(exports.slices(ct)[10:16], folder / "007" / "series 2")
    (folder / "Zoë").mkdir()
    exports.nifti(ct, folder / "Zoë" / "ct.nii.gz")
    exports.nifti(ct, folder / "Zoë" / "bone.nii.gz", 0 * ct.array)
    exports.nifti(ct, folder / "=1+1.nii")
    (folder / "broken.nii.gz").write_bytes(b"nothing")
    (folder / "notes.txt").write_text("no case")
    return folder


@pytest.fixture
def cohort(cases, tmp_path):
    return Cohort(Threshold(), list_cases(cases), tmp_path / "out", (".seg.nrrd", ".stl"))


def run(cohort, **options):
    with ThreadPoolExecutor(2) as executor:
        return {outcome.entry.name: outcome for outcome in cohort.run(executor, **options)}


def statuses(cohort, **options):
    return [outcome.status for outcome in run(cohort, **options).values()]


def summary(cohort):
    return list(csv.DictReader(cohort.summary.read_text("utf-8-sig").splitlines()))


def test_a_bad_case_is_reported_and_the_rest_go_on(cohort, ct):
    run(cohort)
    rows = summary(cohort)
    assert [(row["case"], row["status"]) for row in rows] == [
        ("007", "done"),
        ("'=1+1", "done"),
        ("Zoë", "done"),
        ("broken", "failed"),
    ]
    assert "damaged" in rows[3]["message"]
    assert float(rows[2]["Bone volume (ml)"]) == pytest.approx((ct.array > 200).sum() * ct.voxel_ml, abs=0.01)
    assert np.array_equal(io.read_volume(cohort.folder / "Zoë/bone.seg.nrrd").array, ct.array > 200)
    assert not (cohort.folder / "broken").exists()


def test_a_second_run_makes_only_what_is_missing_and_keeps_corrections(cohort):
    run(cohort)
    first = summary(cohort)
    (corrected := cohort.folder / "Zoë/bone.seg.nrrd").write_bytes(b"corrected by the user")
    (cohort.folder / "Zoë/bone.stl").unlink()
    (leftover := cohort.folder / "Zoë/.ctcrf-killed").mkdir()
    assert statuses(cohort) == ["kept", "kept", "done", "failed"]
    assert corrected.read_bytes() == b"corrected by the user"
    assert (cohort.folder / "Zoë/bone.stl").exists()
    assert not leftover.exists()
    assert summary(cohort) == first


def test_results_of_other_settings_or_scans_are_neither_reused_nor_replaced(cohort, cases, ct):
    run(cohort)
    exports.nifti(ct, cases / "=1+1.nii", ct.array + 1)
    assert "differ in scan" in run(cohort)["=1+1"].message
    other = replace(cohort, job=Threshold(500), formats=(".seg.nrrd",))
    assert "differ in settings" in run(other)["Zoë"].message
    assert np.array_equal(io.read_volume(cohort.folder / "Zoë/bone.seg.nrrd").array, ct.array > 200)
    assert statuses(replace(other, overwrite=True))[:3] == ["done"] * 3
    assert np.array_equal(io.read_volume(cohort.folder / "Zoë/bone.seg.nrrd").array, ct.array > 500)
    assert not (cohort.folder / "Zoë/bone.stl").exists()


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_users_own_labels_in_the_output_folder_are_left_alone(cohort, cases, overwrite):
    before = (cases / "Zoë/bone.nii.gz").read_bytes()
    assert (
        "no report says"
        in run(replace(cohort, folder=cases, formats=(".nii.gz",), overwrite=overwrite))["Zoë"].message
    )
    assert (cases / "Zoë/bone.nii.gz").read_bytes() == before


def test_overwriting_keeps_old_results_if_the_case_then_fails(cohort, cases):
    run(cohort)
    (cases / "Zoë/ct.nii.gz").write_bytes(b"")
    assert run(replace(cohort, overwrite=True))["Zoë"].status == "failed"
    assert (cohort.folder / "Zoë/bone.seg.nrrd").exists()


@pytest.mark.parametrize(("room", "most"), [(1.5, 1), (2.5, 2)])
def test_cases_run_together_only_within_the_memory_budget(cases, ct, tmp_path, room, most):
    class Counting(ThreadPoolExecutor):
        gate = threading.Event()
        futures, peak = (), 0

        def submit(self, function, *args):
            future = super().submit(lambda: self.gate.wait() and function(*args))
            self.futures += (future,)
            self.peak = max(self.peak, sum(not one.done() for one in self.futures))
            return future

    reports = iter(range(10**6))
    cohort = Cohort(Threshold(), [Entry(name, cases / "=1+1.nii") for name in "abcd"], tmp_path / "out")
    with Counting(4) as executor:
        outcomes = cohort.run(
            executor,
            memory_bytes=room * memory_needed(ct.shape, ct.spacing),
            progress=lambda *_: next(reports) >= 2 and executor.gate.set(),
        )
    assert executor.peak == most
    assert [outcome.status for outcome in outcomes] == ["done"] * 4


def test_a_case_beyond_the_budget_is_refused_with_its_need(cohort):
    assert "needs about" in run(cohort, memory_bytes=2**20)["Zoë"].message


def scripted(cases, tmp_path, order):
    (script := tmp_path / "script").write_text(order)
    entries = [
        Entry(name, cases / "=1+1.nii", files={"script": script} if name == "b" else {}) for name in "abc"
    ]
    return Cohort(Threshold(), entries, tmp_path / "out"), script


def test_a_worker_that_dies_costs_only_its_own_case(cases, tmp_path):
    cohort, _ = scripted(cases, tmp_path, "die")
    with LocalExecutor(1, 1) as executor:
        outcomes = cohort.run(executor)
    assert [outcome.status for outcome in outcomes] == ["done", "failed", "done"]
    assert "killed" in outcomes[1].message


def test_cancelling_ends_the_workers_and_writes_the_summary(cases, tmp_path):
    cohort, script = scripted(cases, tmp_path, "hang")

    def progress(stage, fraction):
        if fraction > 0 and script.read_text().isdigit():
            raise Cancelled

    with pytest.raises(Cancelled), LocalExecutor(1, 1) as executor:
        cohort.run(executor, progress=progress)
    assert not psutil.pid_exists(int(script.read_text()))
    assert [row["status"] for row in summary(cohort)] == ["done", "pending", "pending"]


KILLED = """
import pickle, sys
from ctcrf.batch.executors import LocalExecutor
with LocalExecutor(1, 1) as executor:
    pickle.load(sys.stdin.buffer).run(executor)
"""


def test_after_a_kill_no_worker_lives_on_and_a_new_run_finishes(cases, tmp_path):
    cohort, script = scripted(cases, tmp_path, "hang")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", KILLED], env=environment, **pipes) as parent:
        parent.stdin.write(pickle.dumps(cohort))
        parent.stdin.flush()
        while parent.poll() is None and not script.read_text().isdigit():
            time.sleep(0.1)
        parent.kill()
        parent.communicate(timeout=120)  # The pipe closes only once the worker has gone as well.
    script.write_text("")
    assert statuses(cohort) == ["kept", "done", "done"]


def test_a_dask_cluster_gives_the_same_summary(cohort, tmp_path):
    from distributed import LocalCluster

    run(cohort)
    remote = replace(cohort, folder=tmp_path / "remote")
    quiet = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        dask_executor(cluster.scheduler_address) as executor,
    ):
        remote.run(executor)
    assert summary(remote) == summary(cohort)


TABLE = "Case,Input,Series,Age\n007,in/007,2,61\nZoë,in/Zoë,,45\n"


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.replace(",2,", ",2.0,").encode(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", ";").replace("/", "\\").encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        TABLE.replace("\n", "\r").encode(),
        ("sep=;\n" + TABLE.replace(",", ";")).encode(),
        ("Bone study, 2024,,\n,,,\n" + TABLE.replace("\n", ",,\n,,,\n")).encode(),
        TABLE.replace(",", " , ").replace("in/007 ", '"in/007"').encode(),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(cases, tmp_path, content):
    (tmp_path / "cases.csv").write_bytes(content)
    assert list_cases(tmp_path / "cases.csv") == [
        Entry("007", cases / "007", "2"),
        Entry("Zoë", cases / "Zoë/ct.nii.gz"),
    ]


def test_a_bad_row_fails_alone(tmp_path):
    (tmp_path / "cases.csv").write_text(
        "case,input,hu_shift,script\na,a.nii,1024,s.txt\nb,,\nc,c.nii,1.024\nd,x,,,y.nii\ne,1.nii\nE,2.nii\n"
    )
    first, *others = list_cases(tmp_path / "cases.csv", ["script"])
    assert first == Entry("a", tmp_path / "a.nii", None, 1024, {"script": tmp_path / "s.txt"})
    causes = ["Line 3 of cases.csv has nothing", '"1.024"', "more cells", "Several cases", "Several cases"]
    assert all(cause in entry.problem for cause, entry in zip(causes, others, strict=True))


def test_a_table_without_a_column_of_scans_is_refused(tmp_path):
    (tmp_path / "cases.csv").write_text("a.nii\nb.nii\n")
    with pytest.raises(InputError, match='a column "input"'):
        list_cases(tmp_path / "cases.csv")


def test_no_case_name_leads_out_of_the_output_folder(tmp_path):
    names = ["../up", "..", "/root", "a\\b", "a/b", "a_b", "CON", "x" * 300, "C:d"]
    folders = [Entry(name, tmp_path).folder_name for name in names]
    assert len(set(folders)) == len(names)
    assert all(
        (tmp_path / folder).resolve().parent == tmp_path.resolve() and len(folder) < 80 for folder in folders
    )

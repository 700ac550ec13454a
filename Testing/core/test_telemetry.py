import os
import re
import subprocess
import sys
from pathlib import Path

import ctcrf
from ctcrf.io import write_volume
from ctcrf.phantom import make_phantom


def test_a_run_leaves_nothing_in_an_empty_home_folder(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    write_volume(make_phantom(spacing_mm=5).ct, tmp_path / "ct.nrrd")
    # onnxruntime keeps quiet by itself where it sees a build server, which would hide a fault here.
    kept = {
        name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "NUMBA_CACHE_DIR") if name in os.environ
    }
    homes = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA", "XDG_CACHE_HOME"), str(home))
    command = [sys.executable, "-m", "ctcrf", "bone", "ct.nrrd", "-o", "bone.nrrd"]
    subprocess.run(command, cwd=tmp_path, env=kept | homes, check=True)
    assert (tmp_path / "bone.nrrd").exists()
    assert list(home.rglob("*")) == []


def test_onnxruntime_is_imported_in_one_place():
    package = Path(ctcrf.__file__).parent
    importing = re.compile(r"^\s*(import|from) onnxruntime", re.MULTILINE)
    assert [p.name for p in package.rglob("*.py") if importing.search(p.read_text("utf-8"))] == ["runtime.py"]

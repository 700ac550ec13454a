"""What CMake ships, and what loading the modules costs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Slicer's build tree, reduced to what its macro does with the lists: copy those files into one folder.
SLICER_CONFIG = """
set(empty ${CMAKE_BINARY_DIR}/empty.cmake)
file(TOUCH ${empty})
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${name} ${empty})
endforeach()
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    configure_file(${file} ${CMAKE_BINARY_DIR}/modules/${file} COPYONLY)
  endforeach()
endfunction()
"""
LOAD = """
import sys
sys.path[:0] = sys.argv[1:]
from standin import application
application.start()
before = set(sys.modules)
import AbdominalOrganCRF, BoneSegCRF, ctcrf
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(ctcrf.__file__, *loaded - sys.stdlib_module_names, sep="\\n")
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("needs cmake")
    build = tmp_path_factory.mktemp("build")
    (build / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", build, f"-DSlicer_DIR={build}"], check=True, capture_output=True
    )
    return build / "modules"


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path.relative_to(folder) for path in paths if path.name != "CMakeLists.txt"}


def test_every_file_ships(installed):
    for package in ("ctcrf", "CTCRFSlicer"):
        assert files_in(installed / package) == files_in(ROOT / package)
    for module in ("BoneSegCRF", "AbdominalOrganCRF"):
        assert files_in(ROOT / module) <= files_in(installed)
    assert (installed / "pyproject.toml").is_file()
    # Slicer takes every script in this folder for a module.
    assert {path.stem for path in installed.glob("*.py")} == {"BoneSegCRF", "AbdominalOrganCRF"}


def test_the_installed_modules_load_with_nothing_but_numpy_and_vtk(installed):
    command = [sys.executable, "-B", "-c", LOAD, installed, Path(__file__).parent]
    home, *packages = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert Path(home).is_relative_to(installed)
    others = {name for name in packages if not name.startswith(("Bone", "Abdominal", "CTCRF", "ctcrf"))}
    assert others <= {"numpy", "vtk", "vtkmodules"}


def test_the_catalogue_entry_and_the_pictures_that_cmake_names_exist():
    assert {"$schema", "category", "scm_url"} <= set(
        json.loads((ROOT / "Resources" / "CTCRF.json").read_text())
    )
    pictures = [
        part.split('"')[0].split()[0]
        for part in (ROOT / "CMakeLists.txt").read_text().split("/raw/HEAD/")[1:]
    ]
    assert len(pictures) == 3
    assert all((ROOT / picture).is_file() for picture in pictures)

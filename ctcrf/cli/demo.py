"""`ctcrf demo`: both jobs on the generated phantom, with a picture."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import ctcrf
from ctcrf import io
from ctcrf.cli import options
from ctcrf.files import make_folder
from ctcrf.metrics import dice
from ctcrf.phantom import make_phantom
from ctcrf.progress import part
from ctcrf.structures import BONE, BONE_STRUCTURES, ORGAN_STRUCTURES

_BONE_IN_PICTURE = replace(BONE, label=len(ORGAN_STRUCTURES) + 1)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("ctcrf-demo"),
        metavar="FOLDER",
        help="where to write (default: ctcrf-demo)",
    )


def run(args: argparse.Namespace) -> None:
    """Segment the phantom, and write it, both results and a picture."""
    paths = [
        args.output / name
        for name in ("phantom.nii.gz", "phantom-bone.seg.nrrd", "phantom-organs.seg.nrrd", "phantom.png")
    ]
    make_folder(args.output)
    io.check_outputs(paths)
    phantom = make_phantom()
    with options.progress_bar() as progress:
        bone = ctcrf.segment_bone(phantom.ct, progress=part(progress, 0, 0.5))
        organs = ctcrf.segment_organs(phantom.ct, progress=part(progress, 0.5, 1))
    io.write_volume(phantom.ct, paths[0])
    io.write_labels(bone, paths[1], BONE_STRUCTURES)
    io.write_labels(organs, paths[2], ORGAN_STRUCTURES)
    both = organs.with_array(
        np.where(bone.array == BONE.label, np.uint8(_BONE_IN_PICTURE.label), organs.array)
    )
    io.write_preview(phantom.ct, both, paths[3], (*ORGAN_STRUCTURES, _BONE_IN_PICTURE))
    rows = [(BONE, bone, phantom.bone), *((organ, organs, phantom.organs) for organ in ORGAN_STRUCTURES)]
    for structure, result, truth in rows:
        found = result.array == structure.label
        overlap = dice(found, truth.array == structure.label)
        print(f"{structure.name:<14}{found.sum() * result.voxel_ml:7.0f} ml   Dice {overlap:.2f}")
    print("The phantom shows that the installation works; it is no measure of accuracy on patients.")
    print(f"Wrote the scan, both segmentations and the picture {paths[3]}")

"""Draw the pictures of bone-accuracy.md: python docs/draw_bone_gallery.py DATA WORK.

WORK is the folder of `ctcrf train bone --recipe`; labelled scans are shown with the fold that left them out.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ctcrf import BoneModel, Volume
from ctcrf.bone.training.labelled import held_out_model_path
from ctcrf.boxes import bounding_box
from ctcrf.hounsfield import prepare_ct
from ctcrf.io import read_volume

# Title, scan, the axis looked along, and the slice; None projects the whole mask.
View = tuple[str, str, int, int | None]
SHEETS: dict[str, list[View]] = {
    "kept": [
        ("Whole-body PET-CT (trained on)", "unlabelled/whole_body_petct", 1, None),
        ("Low-dose chest, cut at both ends", "dicom/chest_petct", 1, None),
        ("Vertebral marrow, sternum", "dicom/chest_petct", 2, 255),
        ("Rib heads, scapulae", "dicom/chest_petct", 0, 88),
        ("Skull and face (trained on)", "unlabelled/head", 0, 55),
        ("Long-bone marrow (trained on)", "unlabelled/low_dose_10", 1, 20),
        ("Wrist and hand (trained on)", "unlabelled/low_dose_19", 2, 61),
        ("Feet (trained on)", "unlabelled/feet", 0, None),
    ],
    "left-out": [
        ("Table; contrast in heart and aorta", "bone/lidc_0001", 0, 62),
        ("Ureter and bladder", "unlabelled/kidneys_excretory", 1, 148),
        ("Kidneys and arteries", "unlabelled/kidneys_arterial", 0, 70),
        ("Calcified aorta, discs, spinal canal", "bone/partial_verse012", 2, 16),
        ("Head rest, arteries (trained on)", "unlabelled/neck_angiography", 0, 85),
        ("Bowel contrast (trained on)", "unlabelled/abdomen_oral_contrast", 0, 4),
        ("Truncation rim (trained on)", "unlabelled/low_dose_05", 0, 45),
        ("A hip screw is metal", "bone/ts_example_ct", 0, 8),
    ],
    "failures": [
        ("Discs bridged in 5 mm slices", "unlabelled/kidneys_plain", 2, 123),
        ("Hyoid missed (trained on)", "unlabelled/head", 2, 43),
        ("Thin bone in 4 mm pixels", "bone/partial_openkbp_115", 1, 56),
        ("Ragged edges in heavy noise", "bone/partial_verse012", 2, 15),
    ],
}
_COLUMNS = 4


@cache
def segmented(name: str) -> tuple[Volume, np.ndarray]:
    """Return a scan of the data folder, and its labels."""
    data, work = map(Path, sys.argv[1:])
    ct = prepare_ct(read_volume(data / name if name.startswith("dicom/") else data / name / "ct.nii.gz"))
    path = held_out_model_path(work, Path(name).name) if name.startswith("bone/") else None
    return ct, BoneModel.load(path).predict(ct).array


def draw(views: list[View], path: Path) -> None:
    """Draw one sheet: bone outlined in orange and metal in blue, or the mask's thickness."""
    rows = -(-len(views) // _COLUMNS)
    figure = Figure((3.2 * _COLUMNS, 3.2 * rows), dpi=100, layout="constrained", facecolor="black")
    for number, (title, name, axis, index) in enumerate(views):
        ct, labels = segmented(name)
        height, width = np.delete(ct.spacing[::-1], axis)
        axes = figure.add_subplot(rows, _COLUMNS, number + 1)
        shown = np.sqrt((labels > 0).sum(axis)) if index is None else ct.array.take(index, axis)
        low, high = (0, shown.max() * 0.9) if index is None else (-250, 900)
        axes.imshow(shown, "gray", vmin=low, vmax=high, aspect=height / width, interpolation="bilinear")
        for label, color in () if index is None else ((1, "orange"), (2, "deepskyblue")):
            axes.contour(labels.take(index or 0, axis) == label, [0.5], colors=color, linewidths=0.7)
        _, down, across = bounding_box((shown > low + 0.1 * (high - low))[None], 3) or ()
        axes.set(xlim=(across.start, across.stop - 1), ylim=(down.start, down.stop - 1)[:: 1 if axis else -1])
        axes.set_title(title, color="white", size=10)
        axes.set_axis_off()
    figure.savefig(path, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    for sheet, chosen in SHEETS.items():
        draw(chosen, Path(__file__).parent / "images" / f"bone-{sheet}.jpg")

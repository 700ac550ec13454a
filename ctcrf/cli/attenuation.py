"""`ctcrf attenuation`: attenuation maps with uniform bone, and their effect on a PET."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctcrf.cli import options
from ctcrf.errors import InputError
from ctcrf.pet.names import DERIVED_FOLDER
from ctcrf.pet.tags import STATES
from ctcrf.progress import part

if TYPE_CHECKING:
    from ctcrf.pet.result import Attenuation


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("ct", type=Path, metavar="CT", help="a DICOM folder, or a NIfTI, NRRD or MHA file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for all results")
    options.add_reading_options(parser)
    parser.add_argument("--bone", type=Path, metavar="FILE", help="your own bone mask (default: segment it)")
    parser.add_argument(
        "--bone-hu",
        type=_bone_value,
        default="patient",
        metavar="VALUE",
        help="patient (the mean of this patient's bone, default), generic (0.13 per cm) or a CT number",
    )
    parser.add_argument("--kvp", type=options.number, help="tube voltage (default: from DICOM, or else 120)")
    parser.add_argument("--dicom", action="store_true", help="also write the altered CT as a DICOM series")
    pet = parser.add_argument_group("PET")
    pet.add_argument(
        "--pet", type=Path, help="a static PET of the same scan: a DICOM folder or an image file"
    )
    pet.add_argument("--pet-series", metavar="SERIES", help="its number, UID or description, among several")
    pet.add_argument("--pet-state", choices=STATES, help="for attenuation; needed where DICOM does not tell")
    pet.add_argument("--fwhm", type=options.number, metavar="MM", help="its resolution (default: 1.5 pixels)")
    pet.add_argument(
        "--lesions",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="segments to measure; repeatable",
    )
    pet.add_argument(
        "--registered", action="store_true", help="it is aligned, whatever its frame of reference"
    )


def run(args: argparse.Namespace) -> None:
    """Correct one study."""
    from ctcrf import io
    from ctcrf.pet import derived, masks, result, study
    from ctcrf.pet.correction import correct_attenuation

    if not args.pet and (args.pet_series or args.pet_state or args.fwhm or args.lesions or args.registered):
        raise InputError("--pet-series, --pet-state, --fwhm, --lesions and --registered need --pet.")
    with options.progress_bar() as progress:
        ct = io.read_scan(
            args.ct, series=args.series, hu_shift=args.hu_shift, progress=part(progress, 0, 0.15)
        )
        pet = study.read_pet(args.pet, series=args.pet_series, state=args.pet_state) if args.pet else None
        bone = masks.read_bone(args.bone, ct.volume) if args.bone else None
        lesions = masks.read_lesions(*args.lesions)
        if args.dicom:
            derived.check_derivable(ct.series, args.output / DERIVED_FOLDER)
        keep = [args.bone] if args.bone and args.bone.name == "bone.nii.gz" else []
        inputs = args.ct, args.pet, args.bone, *args.lesions
        io.check_outputs(result.replaceable_files(args.output, keep).values(), inputs)
        found = correct_attenuation(
            ct.volume,
            pet.volume if pet else None,
            bone=bone,
            bone_hu=args.bone_hu,
            kvp=args.kvp,
            pet_state=args.pet_state,
            fwhm_mm=args.fwhm,
            lesions=lesions,
            ct_files=ct.series,
            pet_files=pet.series if pet else None,
            registered=args.registered,
            progress=part(progress, 0.15, 0.75),
        )
        found.save(args.output, keep=keep, progress=part(progress, 0.75, 0.9 if args.dicom else 1))
        if args.dicom:
            derived.write_derived_ct(ct.series, found, args.output / DERIVED_FOLDER, part(progress, 0.9, 1))
    _show(found)


def _show(found: "Attenuation") -> None:
    print(*found.notes, sep="\n")
    if not found.table:
        return
    width = max(len(name) for name in (found.table[0].unit, *(row.region for row in found.table)))
    print(f"\n{found.table[0].unit:{width}}", *(f"{name:>22}" for name in ("mean", "max", "peak")))
    for row in found.table:
        digits = 2 if row.max_before < 100 else 0
        pairs = zip(row[3::2], row[4::2], strict=True)
        print(f"{row.region:{width}}", *(f"{f'{a:.{digits}f} -> {b:.{digits}f}':>22}" for a, b in pairs))


def _bone_value(text: str) -> str | float:
    try:
        return text if text in ("patient", "generic") else options.number(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not patient, generic or a number") from None

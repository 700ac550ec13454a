"""A body of discs, scanned analytically and reconstructed by filtered back-projection.

Nothing here shares code with the projector under test.
"""

from types import SimpleNamespace

import numpy as np
import pytest

from ctcrf.volume import Volume

BODY, BONE, LESION = (0, 0, 130), (10, 70, 22), (10, 70, 11)  # x, y and radius in mm
ACTIVITY = ((BODY, 1000), (LESION, 7000))
BONE_HU = 600
WATER_PER_MM, BONE_PER_MM = 0.0096, (5.10e-5 * (BONE_HU + 1000) + 0.0471) / 10


def centres(count, step):
    return (np.arange(count) - (count - 1) / 2) * step


def volume(plane, step, slices=6):
    origin = (centres(len(plane), step)[0],) * 2 + (0,)
    return Volume.from_array(np.repeat(plane[None], slices, axis=0), (step, step, 4), origin)


def inside(disc, count, step):
    x, y, radius = disc
    axis = centres(count, step)
    return np.hypot(axis - x, axis[:, None] - y) < radius


def scan(*, bone_in_map=True, corrected=True, step=4.0, count=80):
    """Return the PET that a scanner would reconstruct."""
    angles, bins = np.linspace(0, np.pi, 180, endpoint=False)[:, None], centres(512, 1.0)

    def chords(disc):
        x, y, radius = disc
        return 2 * np.sqrt(
            np.clip(radius**2 - (bins - x * np.cos(angles) - y * np.sin(angles)) ** 2, 0, None)
        )

    water, bone = WATER_PER_MM * chords(BODY), (BONE_PER_MM - WATER_PER_MM) * chords(BONE)
    counts = sum(level * chords(disc) for disc, level in ACTIVITY) * np.exp(-water - bone)
    if corrected:
        counts *= np.exp(water + bone * bone_in_map)
    frequency = np.fft.rfftfreq(8192)
    window = frequency * np.exp(-2 * (np.pi * frequency * 6 / 2.355) ** 2)
    filtered = np.fft.irfft(np.fft.rfft(counts, 8192) * window)[:, : len(bins)]
    x = centres(count, step)
    lines = (
        np.interp(x * np.cos(a) + x[:, None] * np.sin(a), bins, row)
        for a, row in zip(angles, filtered, strict=True)
    )
    return volume((sum(lines) * np.pi / len(angles)).astype(np.float32), step)


@pytest.fixture(scope="session")
def discs():
    """The CT with bone and with water in its place, the masks, and the scanner."""
    body, bone = inside(BODY, 150, 2), inside(BONE, 150, 2)
    water = np.where(body, 0, -1000).astype(np.int16)
    return SimpleNamespace(
        ct=volume(np.where(bone, BONE_HU, water).astype(np.int16), 2),
        water_ct=volume(water, 2),
        bone=volume(bone.astype(np.uint8), 2),
        bone_hu=BONE_HU,
        lesion=volume(inside(LESION, 150, 2).astype(np.uint8), 2),
        pet=scan(),
        scan=scan,
    )


@pytest.fixture(scope="session")
def study(data):
    """The real study: its folder, and each series as a Scan."""
    from ctcrf.io import read_scan
    from ctcrf.pet.study import read_pet

    folder = data / "dicom" / "chest_petct"
    return SimpleNamespace(
        folder=folder,
        ct=read_scan(folder / "ct"),
        corrected=read_pet(folder / "pet_corrected"),
        uncorrected=read_pet(folder / "pet_uncorrected"),
    )

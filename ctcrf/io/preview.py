"""A picture of a result: three planes, and a shaded view from the front, all at one scale."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctcrf.boxes import bounding_box
from ctcrf.errors import InputError
from ctcrf.files import PathLike, replacing
from ctcrf.io.formats import PICTURES, extension
from ctcrf.measure import Measurement, measure
from ctcrf.orientation import canonical
from ctcrf.structures import ANATOMY, Structure
from ctcrf.volume import Volume

_WIDTH, _HEIGHT, _GAP, _LINE = 1600, 960, 14, 28
_PAPER, _INK, _FAINT = (14, 16, 20), (230, 232, 236), (150, 156, 166)
_SOFT_WINDOW, _BONE_WINDOW = (-160, 240), (-350, 1150)
_VIEWS = ("Axial", "Coronal", "Sagittal", "From the front")
_SIDES = ("RL", "RL", "AP", "RL")


def write_preview(ct: Volume, labels: Volume, path: PathLike, structures: Sequence[Structure]) -> None:
    """Draw `labels` over `ct`, on whose grid they lie, into a .png or .jpg file. It names no patient."""
    if extension(path) not in PICTURES:
        raise InputError(f"Cannot write a picture to {path}: the name must end in .png or .jpg.")
    picture = draw_preview(ct, labels, structures)
    with replacing(path) as scratch:
        picture.save(scratch, "PNG" if extension(path) == ".png" else "JPEG", compress_level=1, quality=92)


def draw_preview(ct: Volume, labels: Volume, structures: Sequence[Structure]) -> Image.Image:
    """Return the picture that `write_preview` saves, with the patient's right on the left."""
    measurements = measure(ct, labels, structures)
    ct, labels = _body(canonical(ct), canonical(labels))
    extent = np.array(ct.shape) * ct.spacing[::-1]
    across = 4 if extent[0] > 1.1 * extent[1:].max() else 2
    scale = min(_WIDTH / across / extent[1:].max(), _HEIGHT * across / 4 / extent[:2].max())
    pixels = np.maximum(np.rint(extent * scale), 1).astype(int)
    thin = tuple(slice(None, None, max(n // min(p, 300), 1)) for n, p in zip(ct.shape, pixels, strict=True))
    palette = np.zeros((256, 3), np.uint8)
    for structure in structures:
        palette[structure.label] = structure.color
    window = _SOFT_WINDOW if any(s.category == ANATOMY for s in structures) else _BONE_WINDOW
    small = np.ascontiguousarray(labels.array[thin], np.uint8)
    panels = []
    for axis, index in enumerate(_fullest_planes(small, structures)):
        rows, columns = np.delete(pixels, axis).tolist()
        planes = (np.moveaxis(v.array, axis, 0)[index * thin[axis].step] for v in (ct, labels))
        grey, marks = (plane[::-1] if axis else plane for plane in planes)
        panels.append(_overlay(grey, marks, window, palette, (columns, rows)))
    panels.append(_front(ct.crop(thin), small, palette, panels[1].size))
    return _compose(panels, across, list(zip(structures, measurements, strict=True)), scale)


def _body(ct: Volume, labels: Volume) -> tuple[Volume, Volume]:
    """Crop away the air around the patient."""
    sample = ct.array[:: max(len(ct.array) // 40, 1)]
    matter = (sample > max(float(sample.min()) + 20, -300)).sum(axis=0) > len(sample) // 20
    box = bounding_box((matter | labels.array.any(axis=0))[None], np.rint(12 / ct.spacing[::-1]))
    crop = (slice(None), *(box[1:] if box else (slice(None), slice(None))))
    return ct.crop(crop), labels.crop(crop)


def _fullest_planes(labels: np.ndarray, structures: Sequence[Structure]) -> list[int]:
    """Choose the plane along each axis that shows most of the most structures; with none, the middle."""
    scores = [-1e-6 * np.abs(np.arange(n) - n / 2) for n in labels.shape]
    for structure in structures:
        mask = labels == structure.label
        if mask.any():
            plane = mask.sum(axis=0, dtype=np.uint16)
            areas = np.array([np.count_nonzero(one) for one in mask]), plane.sum(axis=1), plane.sum(axis=0)
            scores = [score + area**0.4 for score, area in zip(scores, areas, strict=True)]
    return [int(score.argmax()) for score in scores]


def _enlarged(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def _overlay(
    values: np.ndarray,
    labels: np.ndarray,
    window: tuple[int, int],
    palette: np.ndarray,
    size: tuple[int, int],
) -> Image.Image:
    """Draw one plane with each structure tinted and outlined."""
    grey = np.clip((_enlarged(values, size) - window[0]) * (255 / (window[1] - window[0])), 0, 255)
    picture = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)
    for label in np.unique(labels[labels != 0]):
        mask = _enlarged(labels == label, size) >= 0.5
        around = np.pad(mask, 1, mode="edge")
        inner = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
        picture[mask] = 0.6 * picture[mask] + 0.4 * palette[label]
        picture[mask & ~inner] = palette[label]
    return Image.fromarray(picture)


def _front(ct: Volume, labels: np.ndarray, palette: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Shade the nearest labelled surface over a faint radiograph. Hidden structures shine through."""
    thickness = np.clip(ct.array[::-1, ::4].astype(np.float32), -125, 200).mean(axis=1)
    thickness -= thickness.min()
    picture = np.repeat(62 * (thickness[..., None] / max(thickness.max(), 1)) ** 0.6, 3, axis=2)
    if values := np.unique(labels[labels != 0]).tolist():
        depths, lights = zip(*(_surface(labels[::-1] == value, ct.spacing) for value in values), strict=True)
        shaded = np.array(lights)[..., None] * palette[values][:, None, None]
        nearest = np.take_along_axis(shaded, np.argsort(depths, axis=0)[:2, ..., None], axis=0)
        layers = np.isfinite(depths).sum(axis=0)[..., None]
        picture = np.select(
            [layers == 1, layers > 1], [nearest[0], 0.65 * nearest[0] + 0.35 * nearest[-1]], picture
        )
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def _surface(mask: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth of a mask's front, infinite where there is none, and how brightly it is lit."""
    first = mask.argmax(axis=1)
    hit = (first > 0) | mask[:, 0]
    depth = _blurred(first * spacing[1] * hit) / np.maximum(_blurred(hit.astype(np.float32)), 1e-6)
    down, across = np.gradient(np.pad(depth, 1, mode="edge"), spacing[2], spacing[0])
    facing = ((1 - 0.35 * down - 0.3 * across) / np.sqrt(1.2 * (1 + down**2 + across**2)))[1:-1, 1:-1]
    light = (0.35 + 0.75 * facing.clip(0, 1)) * (1.1 - 0.45 * depth / (mask.shape[1] * spacing[1]))
    return np.where(hit, first, np.inf), light


def _blurred(plane: np.ndarray) -> np.ndarray:
    wide = np.pad(plane, 1, mode="edge")
    rows = wide[:-2] + 2 * wide[1:-1] + wide[2:]
    return rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]


def _compose(
    panels: Sequence[Image.Image],
    across: int,
    entries: Sequence[tuple[Structure, Measurement]],
    pixels_per_mm: float,
) -> Image.Image:
    """Set the panels in rows of `across`, with their names and sides above and the legend below."""
    font = ImageFont.load_default(16)
    wide, tall = max(200, *(panel.width for panel in panels)), max(panel.height for panel in panels)
    width, base = across * (wide + _GAP) + _GAP, len(panels) // across * (_LINE + tall + _GAP) + _LINE
    legend = _legend(entries, font, width - 160)
    picture = Image.new("RGB", (width, base + legend[-1][1] + _LINE), _PAPER)
    pen = ImageDraw.Draw(picture)
    for number, (panel, name, sides) in enumerate(zip(panels, _VIEWS, _SIDES, strict=True)):
        left = _GAP + number % across * (wide + _GAP)
        top = (number // across + 1) * (_LINE + tall + _GAP) - tall
        pen.rectangle((left, top, left + wide - 1, top + tall - 1), "black")
        picture.paste(panel, (left + (wide - panel.width) // 2, top + (tall - panel.height) // 2))
        pen.text((left + wide // 2, top - 8), name, _INK, font, "ms")
        pen.text((left + 2, top - 8), sides[0], _FAINT, font, "ls")
        pen.text((left + wide - 2, top - 8), sides[1], _FAINT, font, "rs")
    for x, y, text, color in legend:
        pen.rounded_rectangle((x, base + y - 7, x + 14, base + y + 7), 3, color)
        pen.text((x + 22, base + y), text, _INK, font, "lm")
    length_mm = next((mm for mm in (100, 50, 20, 10, 5, 2) if mm * pixels_per_mm <= 90), 1)
    start = width - _GAP - length_mm * pixels_per_mm
    pen.line((start, base, width - _GAP, base), _FAINT, 2)
    pen.text((start - 8, base), f"{length_mm} mm", _FAINT, font, "rm")
    return picture


def _legend(
    entries: Sequence[tuple[Structure, Measurement]],
    font: ImageFont.ImageFont | ImageFont.FreeTypeFont,
    width: int,
) -> list[tuple[int, int, str, tuple[int, int, int]]]:
    """Lay out the structures that were found in lines, as (x, y, text, colour)."""
    texts = [
        (_caption(measurement), structure.color)
        for structure, measurement in entries
        if measurement.volume_ml
    ]
    x, y, placed = _GAP, 0, []
    for text, color in texts or [("Nothing found", _PAPER)]:
        length = int(font.getlength(text)) + 50
        if x > _GAP and x + length > width:
            x, y = _GAP, y + _LINE
        placed.append((x, y, text, color))
        x += length
    return placed


def _caption(measurement: Measurement) -> str:
    volume = f"{measurement.volume_ml:,.{1 if measurement.volume_ml < 10 else 0}f} ml"
    return f"{' '.join(measurement.name.split())}  {volume}{' (cut off)' if measurement.cut_off else ''}"

"""A picture of a result: three planes, and a shaded view from the front, all at one scale."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctcrf.errors import InputError
from ctcrf.files import PathLike, replacing
from ctcrf.grid import canonical
from ctcrf.io.formats import PICTURES, extension
from ctcrf.measure import Measurement, measure
from ctcrf.structures import ANATOMY, Structure
from ctcrf.volume import Volume, bounding_box

_WIDTH, _HEIGHT, _GAP, _LINE = 1500, 860, 14, 28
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
    scale = min(_WIDTH / (3 * extent[2] + extent[1]), _HEIGHT / extent[:2].max())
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
    return _compose(panels, list(zip(structures, measurements, strict=True)), scale)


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
    """Shade the nearest labelled surface, over a faint radiograph of the body."""
    thickness = np.clip(ct.array[::-1, ::4].astype(np.float32), -125, 200).mean(axis=1)
    thickness -= thickness.min()
    radiograph = _enlarged(62 * (thickness / max(thickness.max(), 1)) ** 0.6, size)
    first = (labels != 0).argmax(axis=1)
    nearest = np.take_along_axis(labels, first[:, None], axis=1)[::-1, 0]
    hit = (nearest != 0).astype(np.float32)
    depth = _blurred(first[::-1] * ct.spacing[1] * hit) / np.maximum(_blurred(hit), 1e-6)
    down, across = np.gradient(np.pad(depth, 1, mode="edge"), ct.spacing[2], ct.spacing[0])
    facing = ((1 - 0.35 * down - 0.3 * across) / np.sqrt(1.2 * (1 + down**2 + across**2)))[1:-1, 1:-1]
    distance = depth / (labels.shape[1] * ct.spacing[1])
    light = hit * (0.35 + 0.8 * facing.clip(0, 1)) * (1.1 - 0.45 * distance)
    behind = radiograph * (1 - _enlarged(hit, size))
    channels = [_enlarged(light * palette[nearest, channel], size) + behind for channel in range(3)]
    return Image.fromarray(np.dstack(channels).clip(0, 255).astype(np.uint8))


def _blurred(plane: np.ndarray) -> np.ndarray:
    wide = np.pad(plane, 1, mode="edge")
    rows = wide[:-2] + 2 * wide[1:-1] + wide[2:]
    return rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]


def _compose(
    panels: Sequence[Image.Image], entries: Sequence[tuple[Structure, Measurement]], pixels_per_mm: float
) -> Image.Image:
    """Set the panels in a row, with their names and sides above and the legend below."""
    font = ImageFont.load_default(16)
    slots = [max(panel.width, 160) for panel in panels]
    width, tallest = sum(slots) + 5 * _GAP, max(panel.height for panel in panels)
    legend = _legend(entries, font, width - 160)
    base = _LINE + tallest + 2 * _GAP + _LINE // 2
    picture = Image.new("RGB", (width, base + legend[-1][1] + _LINE), _PAPER)
    pen = ImageDraw.Draw(picture)
    left, heading = _GAP, (_GAP + _LINE) // 2
    for panel, slot, name, sides in zip(panels, slots, _VIEWS, _SIDES, strict=True):
        pen.rectangle((left, _GAP + _LINE, left + slot - 1, _GAP + _LINE + tallest - 1), "black")
        picture.paste(panel, (left + (slot - panel.width) // 2, _GAP + _LINE + (tallest - panel.height) // 2))
        pen.text((left + slot // 2, heading), name, _INK, font, "mm")
        pen.text((left + 2, heading), sides[0], _FAINT, font, "lm")
        pen.text((left + slot - 2, heading), sides[1], _FAINT, font, "rm")
        left += slot + _GAP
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
        (
            f"{' '.join(m.name.split())}  {m.volume_ml:,.{int(m.volume_ml < 10)}f} ml{' (cut off)' * m.cut_off}",
            s.color,
        )
        for s, m in entries
        if m.volume_ml
    ]
    x, y, placed = _GAP, 0, []
    for text, color in texts or [("Nothing found", _PAPER)]:
        length = int(font.getlength(text)) + 50
        if placed and x + length > width:
            x, y = _GAP, y + _LINE
        placed.append((x, y, text, color))
        x += length
    return placed

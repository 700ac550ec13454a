"""Draws docs/images/organs-gallery.jpg: `python docs/draw_organ_gallery.py DATA`."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw

from ctcrf import segment_organs
from ctcrf.io import read_volume
from ctcrf.io.preview import draw_preview
from ctcrf.structures import ORGAN_STRUCTURES

SCANS = {
    "kidneys_plain": "No contrast",
    "kidneys_arterial": "Arterial phase",
    "kidneys_excretory": "Excretory phase, liver cut off",
    "abdomen_oral_contrast": "Portal phase, oral contrast",
    "chest_calcified": "Chest",
    "whole_body_petct": "Whole body, low dose",
}
WIDTH = 640


def main(data: Path) -> None:
    """Segment each scan automatically, and lay the previews out in three columns."""
    tiles = []
    for name, title in SCANS.items():
        ct = read_volume(data / "unlabelled" / name / "ct.nii.gz")
        tile = draw_preview(ct, segment_organs(ct), ORGAN_STRUCTURES)
        tiles.append((title, tile.resize((WIDTH, tile.height * WIDTH // tile.width))))
    sheet, heights = Image.new("RGB", (3 * WIDTH, 4 * WIDTH)), [0, 0, 0]
    for title, tile in sorted(tiles, key=lambda entry: -entry[1].height):
        column = heights.index(min(heights))
        sheet.paste(tile, (column * WIDTH, heights[column] + 26))
        ImageDraw.Draw(sheet).text((column * WIDTH + 8, heights[column] + 4), title, font_size=16)
        heights[column] += tile.height + 26
    sheet = sheet.crop((0, 0, sheet.width, max(heights)))
    sheet.save(Path(__file__).with_name("images") / "organs-gallery.jpg", quality=82)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Outlines of a 2D mask that keep every pixel and every hole."""

import numpy as np

from ctcrf.parallel import compiled

_RIGHT, _DOWN, _LEFT, _UP = range(4)
_INSET = 0.005


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """Return one closed polygon, as (n, 2) fractional [row, column], for each piece of a mask.

    Polygons run along the pixels' edges, so exactly the mask's pixel centres lie inside. Each hole is joined
    to the outline by a narrow slit, DICOM's keyhole technique, so readers agree whether they add
    nested contours or subtract them.
    """
    around = np.pad(mask.astype(bool), 1)
    above_left, above_right = around[:-1, :-1], around[:-1, 1:]
    below_left, below_right = around[1:, :-1], around[1:, 1:]
    # From each pixel corner, the steps that have the mask on their right and nothing on their left.
    steps = [
        below_right & ~above_right,
        below_left & ~below_right,
        above_left & ~below_left,
        above_right & ~above_left,
    ]
    exits = np.stack(steps)
    corners, ends = _trace(exits)
    starts = np.r_[0, ends][:-1]
    # A loop is traced from its top left corner: an outline sets off to the right, and a hole downwards.
    _cut_slits(exits, corners[starts[corners[starts + 1, 0] > corners[starts, 0]]])
    corners, ends = _trace(exits)
    return [_inset(loop) for loop in np.split(corners - 0.5, ends)[:-1]]


def _inset(loop: np.ndarray) -> np.ndarray:
    """Move a loop a hair into the mask. It then never touches itself, and its corners round inwards."""
    headings = np.sign(np.diff(loop, axis=0, prepend=loop[-1:], append=loop[:1]))
    return loop + _INSET * (headings[:-1] + headings[1:])[:, ::-1] * (1, -1)


@compiled
def _cut_slits(exits: np.ndarray, holes: np.ndarray) -> None:
    """Add steps up from each hole to the first boundary above it, and back."""
    for hole in range(len(holes)):
        row, column = holes[hole]
        arrived = False
        while not arrived:
            arrived = bool(exits[:, row - 1, column].any())
            exits[_UP, row, column] = exits[_DOWN, row - 1, column] = True
            row -= 1


@compiled
def _trace(exits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow all steps, turning right wherever possible. Return the loops' corners, and where each ends."""
    unused = exits.copy()
    corners = np.empty((exits.sum(), 2), np.int64)
    ends = np.empty(len(corners) // 4, np.int64)
    count = loops = 0
    for top in range(exits.shape[1]):
        for left in range(exits.shape[2]):
            for first in (_RIGHT, _DOWN):
                row, column, heading, before = top, left, first, -1
                while unused[heading, row, column]:
                    unused[heading, row, column] = False
                    if heading != before:
                        corners[count, 0], corners[count, 1] = row, column
                        count += 1
                    row += (heading == _DOWN) - (heading == _UP)
                    column += (heading == _RIGHT) - (heading == _LEFT)
                    before, heading = heading, (heading + 1) % 4
                    while not exits[heading, row, column]:
                        heading = (heading + 3) % 4
                if before >= 0:
                    ends[loops] = count
                    loops += 1
    return corners[:count], ends[:loops]

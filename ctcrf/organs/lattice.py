"""The default method's working grid, each of whose voxels is a whole block of the scan's."""

import numpy as np

from ctcrf.boxes import Box
from ctcrf.hounsfield import in_hounsfield
from ctcrf.organs.annotation import Known
from ctcrf.organs.window import HIGH_HU, LOW_HU
from ctcrf.parallel import compiled, over_slabs
from ctcrf.structures import PAINTED_BACKGROUND
from ctcrf.volume import Volume

_COARSEST_MM = 2.6
_LARGEST_LEAD = 5.0


class Lattice:
    """A checked scan, windowed and averaged to voxels of at most 2.6 mm, unless its own are larger.

    Attributes:
        ct: The float32 voxels.
        factors: The scan's voxels per lattice voxel, along (k, j, i).
        spacing: Millimetres along (k, j, i).
    """

    def __init__(self, ct: Volume) -> None:
        self.scan_shape = ct.shape
        self.factors = np.maximum(_COARSEST_MM / ct.spacing[::-1] + 1e-3, 1).astype(np.int64)
        self.spacing = np.round(ct.spacing[::-1] * self.factors, 3)
        hu = np.empty(-(-np.array(ct.shape) // self.factors), np.float32)

        def average(start: int, stop: int) -> None:
            slices = in_hounsfield(ct.array[start * self.factors[0] : stop * self.factors[0]])
            _average(slices, self.factors, hu[start:stop])

        over_slabs(average, len(hu), step=4)
        self.ct = ct.scaled(hu, self.factors)

    def grow(self, box: Box, margin_mm: float) -> Box:
        """Widen a box, as far as the lattice goes."""
        sides = zip(box, np.ceil(margin_mm / self.spacing).astype(int).tolist(), self.ct.shape, strict=True)
        return tuple(slice(max(side.start - n, 0), min(side.stop + n, size)) for side, n, size in sides)

    def coarsen(self, known: Known) -> Known:
        """Give each lattice voxel the commonest non-zero label of its block. A structure wins a tie."""
        out = np.zeros(self.ct.shape, np.uint8)
        over_slabs(_commonest, len(out), known.labels, self.factors, out)
        complete = zip(known.complete, self.factors.tolist(), strict=True)
        return Known(out, tuple(sorted({index // n for index in indices}) for indices, n in complete))

    def refine(self, box: Box, labels: np.ndarray, lead: np.ndarray) -> np.ndarray:
        """Put a block's labels on the scan's grid, with outlines interpolated between lattice voxels.

        Args:
            lead: The log-odds of each voxel's label against the next best.
        """
        out = np.zeros(self.scan_shape, np.uint8)
        corner = np.array([side.start for side in box]) * self.factors
        over_slabs(_refine, len(labels), labels, lead, self.factors, corner, out)
        return out

    def enlarge(self, box: Box, values: np.ndarray) -> np.ndarray:
        """Repeat a block's values on the scan's grid, with zeros around them."""
        out = np.zeros(self.scan_shape, values.dtype)
        target = out[tuple(slice(s.start * n, s.stop * n) for s, n in zip(box, self.factors, strict=True))]
        for axis in (2, 1, 0):
            values = values.take(np.arange(target.shape[axis]) // self.factors[axis], axis)
        target[...] = values
        return out


@compiled
def _average(hu: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    fk, fj, fi = factors
    line = np.empty(hu.shape[2], np.int32)
    for k in range(len(out)):
        for j in range(out.shape[1]):
            line[:] = 0
            rows = 0
            for c in range(k * fk, min((k + 1) * fk, hu.shape[0])):
                for b in range(j * fj, min((j + 1) * fj, hu.shape[1])):
                    row, rows = hu[c, b], rows + 1
                    for a in range(len(line)):
                        line[a] += min(max(row[a], LOW_HU), HIGH_HU)
            for i in range(out.shape[2]):
                total, end = 0, min((i + 1) * fi, len(line))
                for a in range(i * fi, end):
                    total += line[np.uint64(a)]
                out[k, j, i] = np.float32(total) / np.float32(rows * (end - i * fi))


@compiled
def _commonest(start: int, stop: int, known: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    fk, fj, fi = factors
    counts = np.zeros(PAINTED_BACKGROUND + 1, np.int32)
    for k in range(start, stop):
        for j in range(out.shape[1]):
            planes, rows = (
                range(k * fk, min((k + 1) * fk, len(known))),
                range(j * fj, min((j + 1) * fj, known.shape[1])),
            )
            bits = np.uint8(0)
            for c in planes:
                for b in rows:
                    for a in range(known.shape[2]):
                        bits |= known[c, b, a]
            for i in range(out.shape[2] if bits else 0):
                columns, best = range(i * fi, min((i + 1) * fi, known.shape[2])), 0
                for change in (1, -1):  # count, then clear the counts
                    for c in planes:
                        for b in rows:
                            for a in columns:
                                label = np.int64(known[c, b, a])
                                counts[label] += change if label else 0
                                if change > 0 and label and (counts[label], -label) > (counts[best], -best):
                                    best = int(label)
                out[k, j, i] = best


@compiled
def _refine(
    start: int,
    stop: int,
    labels: np.ndarray,
    lead: np.ndarray,
    factors: np.ndarray,
    corner: np.ndarray,
    out: np.ndarray,
) -> None:
    (fk, fj, fi), (k0, j0, i0), (depth, rows, columns) = factors, corner, labels.shape
    for k in range(start, stop):
        for j in range(rows):
            for i in range(columns):
                own = other = labels[k, j, i]
                for n in range(6):
                    way = 2 * (n & 1) - 1
                    c = min(max(k + way * (n < 2 and fk > 1), 0), depth - 1)
                    b = min(max(j + way * (n >> 1 == 1 and fj > 1), 0), rows - 1)
                    a = min(max(i + way * (n > 3 and fi > 1), 0), columns - 1)
                    other = labels[c, b, a] if other == own else other
                for c in range(min(fk, out.shape[0] - k0 - k * fk) if own or other else 0):
                    for b in range(min(fj, out.shape[1] - j0 - j * fj)):
                        for a in range(min(fi, out.shape[2] - i0 - i * fi)):
                            z, y, x = (c + 0.5) / fk - 0.5, (b + 0.5) / fj - 0.5, (a + 0.5) / fi - 0.5
                            label = own if own == other else _vote(labels, lead, k + z, j + y, i + x, own)
                            out[k0 + k * fk + c, j0 + j * fj + b, i0 + i * fi + a] = label


@compiled
def _vote(labels: np.ndarray, lead: np.ndarray, z: float, y: float, x: float, own: int) -> int:
    """Return `own` if its interpolated log-odds are positive at this place, else its strongest foe."""
    z, y, x = max(z, 0.0), max(y, 0.0), max(x, 0.0)
    k, j, i = int(z), int(y), int(x)
    z, y, x = z - k, y - j, x - i
    balance, strongest, foe = 0.0, 0.0, own
    for n in range(8):
        c, b = min(k + (n >> 2), labels.shape[0] - 1), min(j + (n >> 1 & 1), labels.shape[1] - 1)
        a = min(i + (n & 1), labels.shape[2] - 1)
        weight = (z if n & 4 else 1 - z) * (y if n & 2 else 1 - y) * (x if n & 1 else 1 - x)
        weight *= min(lead[c, b, a], _LARGEST_LEAD)
        balance += weight if labels[c, b, a] == own else -weight
        if labels[c, b, a] != own and weight > strongest:
            strongest, foe = weight, labels[c, b, a]
    return own if balance >= 0 else foe

"""Bottom-up parsing: from a CT to a graph of described supervoxels."""

from dataclasses import dataclass

import numpy as np

from ctcrf.bone.evidence import SUREST_LOGIT, Evidence, find_evidence
from ctcrf.bone.features import network_features, paper_features
from ctcrf.bone.position import find_neck, position_features
from ctcrf.bone.regions import Regions
from ctcrf.bone.supervoxels import SupervoxelSettings, find_basins, prune_and_merge, uncalcified
from ctcrf.bone.working import body_mask, network_grid, paper_grid
from ctcrf.boxes import Box, bounding_box
from ctcrf.hounsfield import AIR_HU
from ctcrf.network.runtime import Network
from ctcrf.progress import Progress, part, silent
from ctcrf.volume import Volume

_INSIDE_RIM = (slice(1, -1),) * 3


@dataclass(frozen=True, eq=False)
class Graph:
    """All that the classifiers see of a scan: n supervoxels, and the m pairs of them that touch.

    Attributes:
        features: (n, 30), or (n, 33) with the network's.
        position: (n, p), for the spatial prior.
        upper: (n,) whether it lies in the head-and-neck zone.
        histograms: (n, 5) volume per tissue bin.
        surfaces_mm2: (n,) boundary area.
        pairs: (m, 2).
        shared_mm2: (m,) area of contact.
    """

    features: np.ndarray
    position: np.ndarray
    upper: np.ndarray
    histograms: np.ndarray
    surfaces_mm2: np.ndarray
    pairs: np.ndarray
    shared_mm2: np.ndarray


@dataclass(frozen=True, eq=False)
class Survey:
    """A scan on its working grid, with what is known before it is divided.

    Attributes:
        working: The whole working grid.
        body: The coarse mask of the patient.
        box: The part of the grid that may hold bone.
        evidence: The network's, if the method has one.
    """

    working: Volume
    body: np.ndarray
    box: Box
    evidence: Evidence | None

    def cut(self, array: np.ndarray) -> np.ndarray:
        """Take `box` from a working array, with the rim of one voxel that supervoxels need."""
        return np.pad(array[self.box], 1, mode="edge")

    def paste(self, array: np.ndarray, outside: float = 0) -> np.ndarray:
        """Undo `cut`."""
        whole = np.full(self.working.shape, outside, array.dtype)
        whole[self.box] = array[_INSIDE_RIM]
        return whole

    def block(self) -> tuple[Volume, np.ndarray | None]:
        """Return the cut CT, and the network's cut log-odds."""
        ct = self.working.with_block(self.cut(self.working.array), [side.start - 1 for side in self.box])
        return ct, self.cut(self.evidence.bone) if self.evidence else None


@dataclass(frozen=True, eq=False)
class Parse:
    """A surveyed scan, its supervoxels, their graph, and the network's log-odds at `regions.voxels`."""

    survey: Survey
    regions: Regions
    graph: Graph
    logit: np.ndarray | None


def survey_scan(ct: Volume, network: Network | None, progress: Progress = silent) -> Survey:
    """Put a checked CT on its working grid, and run the network if there is one."""
    progress("Resampling", 0)
    working = network_grid(ct) if network else paper_grid(ct)
    body = body_mask(working)
    if network:
        evidence, box = find_evidence(working, body, network, part(progress, 0.1, 1))
    else:
        evidence, box = None, bounding_box(working.array > AIR_HU / 2, 1)
    return Survey(working, body, box or (slice(0, 1),) * 3, evidence)


def parse_scan(
    survey: Survey, settings: SupervoxelSettings, neck: np.ndarray | None = None, progress: Progress = silent
) -> Parse:
    """Divide a scan into supervoxels and describe them. `neck` is an LPS point; None finds it."""
    progress("Finding supervoxels", 0)
    block, logit = survey.block()
    basins = find_basins(block, settings, logit)
    progress("Merging supervoxels", 0.4)
    regions = prune_and_merge(basins, settings, logit)
    progress("Describing supervoxels", 0.7)
    features, centroids = paper_features(regions)
    if logit is not None:
        logit.ravel()[uncalcified(regions, logit)] = -SUREST_LOGIT
        features = np.hstack([features, network_features(regions, logit)])
    centroids += [side.start - 1 for side in survey.box]
    neck_slice = find_neck(survey.working) if neck is None else survey.working.to_index(neck)[0]
    position = position_features(survey.body, survey.working.shape, centroids)
    upper = centroids[:, 0] > neck_slice
    graph = Graph(features, position, upper, regions.histograms, regions.surfaces_mm2, *regions.adjacency)
    return Parse(survey, regions, graph, None if logit is None else regions.at(logit))

"""The bone model, and its file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from ctcrf.archive import Arrays, open_archive, prefixed, save_archive, under
from ctcrf.bone.crf import SupervoxelCrf
from ctcrf.bone.features import NETWORK_FEATURES, PAPER_FEATURES
from ctcrf.bone.methods import Method, method_named
from ctcrf.bone.narrow_band import BandSettings
from ctcrf.bone.position import POSITION_FEATURES
from ctcrf.bone.supervoxels import SupervoxelSettings
from ctcrf.files import PathLike
from ctcrf.network.runtime import Network
from ctcrf.progress import Progress, silent
from ctcrf.volume import Image, Volume

if TYPE_CHECKING:
    from ctcrf.bone.training.examples import LabelledScan

SHIPPED = Path(__file__).parents[1] / "models" / "bone.ctcrf"
_KIND = "bone model"
_VERSION = 1


@dataclass(frozen=True, eq=False)
class Tier:
    """A way to divide a scan, and the classifiers that were fitted to such supervoxels."""

    supervoxels: SupervoxelSettings
    crf: SupervoxelCrf


@dataclass(frozen=True, eq=False)
class BoneModel:
    """Everything that the seven bone methods have learnt. It never changes: `fit` returns a new one.

    Attributes:
        paper: For the paper's six methods.
        default: For the default method.
        band: The default method's voxel energy.
        onnx: The default method's network.

    Example:
        model = BoneModel.load().fit([(ct, labels)])
        model.predict(other_ct)
    """

    paper: Tier
    default: Tier
    band: BandSettings
    onnx: np.ndarray

    @classmethod
    def load(cls, path: PathLike | None = None) -> "BoneModel":
        """Read a model file, or with None the shipped model."""
        if path is None:
            return _shipped()
        with open_archive(path, _KIND, _VERSION) as (header, arrays):
            paper, default = (
                Tier(SupervoxelSettings(**header[name]), _rebuild(SupervoxelCrf, under(name, arrays)))
                for name in ("paper", "default")
            )
            model = cls(paper, default, BandSettings(**header["band"]), arrays["onnx"])
            for method in ("full", "default"):
                model.weights(method)  # Fails on classifiers of the wrong size.
            return model

    def save(self, path: PathLike) -> None:
        """Write the model as one file of arrays."""
        header, arrays = {"band": asdict(self.band)}, {"onnx": self.onnx}
        for name, tier in (("paper", self.paper), ("default", self.default)):
            header[name] = asdict(tier.supervoxels)
            arrays |= prefixed(name, _flatten(tier.crf))
        save_archive(path, _KIND, _VERSION, header, arrays)

    def fit(self, cases: Sequence["LabelledScan"], *, progress: Progress = silent) -> "BoneModel":
        """Return a model whose classifiers are fitted to `cases`. The network stays as it is.

        Args:
            cases: (CT, labels) pairs, or the lazy cases of `ctcrf.datasets.find_cases`. In the labels,
                1 is bone, and any higher value is left out of training.
            progress: Hears of each scan.
        """
        from ctcrf.bone.training.retraining import retrain

        return retrain(self, cases, progress=progress)[0]

    def predict(
        self,
        image: Image,
        *,
        method: str = "default",
        neck: ArrayLike | None = None,
        progress: Progress = silent,
    ) -> Volume:
        """Segment a CT, as `segment_bone` does."""
        from ctcrf.bone.session import segment_bone

        return segment_bone(image, method=method, model=self, neck=neck, progress=progress)

    def weights(self, method: str = "full") -> dict[str, dict[str, float]]:
        """Return the standardised weights by classifier and feature name. A removed feature has 0."""
        stages = method_named(method)
        crf = self.tier(stages).crf
        names = PAPER_FEATURES + NETWORK_FEATURES * stages.network
        classifiers = {"C1U": crf.upper, "C1L": crf.lower} if stages.zoned else {"C1": crf.single}
        found = {name: dict(zip(names, c.weights.tolist(), strict=True)) for name, c in classifiers.items()}
        if stages.prior:
            found["Cprior"] = dict(zip(POSITION_FEATURES, crf.prior.weights.tolist(), strict=True))
        return found

    def tier(self, method: Method) -> Tier:
        """Return the part that `method` uses."""
        return self.default if method.network else self.paper

    def with_tier(self, method: Method, tier: Tier) -> "BoneModel":
        """Return a copy in which `method` uses `tier`."""
        return replace(self, default=tier) if method.network else replace(self, paper=tier)

    def network(self, method: Method) -> Network | None:
        """Return the network, ready to run, if `method` uses it."""
        return Network(self.onnx) if method.network else None


@cache
def _shipped() -> BoneModel:
    return BoneModel.load(SHIPPED)


def _flatten(part: Any) -> Arrays:
    arrays: Arrays = {}
    for field in fields(part):
        value = getattr(part, field.name)
        arrays |= prefixed(field.name, _flatten(value)) if is_dataclass(value) else {field.name: value}
    return arrays


def _rebuild(kind: Any, arrays: Arrays) -> Any:
    return kind(
        **{
            name: _rebuild(hint, under(name, arrays))
            if is_dataclass(hint)
            else np.asarray_chkfinite(arrays[name])
            for name, hint in get_type_hints(kind).items()
        }
    )

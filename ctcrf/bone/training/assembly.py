"""The last steps of the recipe: from its networks and references to whole models."""

import json
from dataclasses import asdict
from pathlib import Path

from ctcrf.bone.model import BoneModel, Tier
from ctcrf.bone.supervoxels import SupervoxelSettings
from ctcrf.bone.training.calibration import calibrate_supervoxels
from ctcrf.bone.training.fitting import fit_crf
from ctcrf.bone.training.labelled import FOLDS, fold_model_path, training_labels
from ctcrf.bone.training.low_dose import low_dose_copy
from ctcrf.bone.training.recipe import LAST_ROUND, Recipe
from ctcrf.bone.training.retraining import TIERS, Described, best_band, describe
from ctcrf.files import replacing
from ctcrf.grid import resize_labels
from ctcrf.network.runtime import Network

NETWORK_SUPERVOXELS = SupervoxelSettings(
    sigma_mm=0, percentile=0, level=16, most_regions=100_000, least_dissimilarity=3, merge_up_to_ml=12
)
"""The network's boundary already divides bone from the rest; these set how much one correction flips."""
_CALIBRATION = ("abdomen_oral_contrast", "low_dose_18", "low_dose_36", "head")
_REFERENCES = (
    *_CALIBRATION,
    "whole_body_petct",
    "chest_calcified",
    "neck_angiography",
    "feet",
    "low_dose_10",
)
_LABELLED_REPEATS = 2


def build_models(recipe: Recipe) -> BoneModel:
    """Leave each fold's model in the work folder, and return the one that has learnt from everything."""
    settings = {"paper": _paper_supervoxels(recipe), "default": NETWORK_SUPERVOXELS}
    references = [_describe_reference(recipe, f"unlabelled/{name}", settings) for name in _REFERENCES]
    labelled = [_describe_labelled(recipe, fold, settings) for fold in range(len(FOLDS))]

    def model(fold: int | None) -> BoneModel:
        own = [folder for number, folder in enumerate(labelled) if number != fold]
        recipe.progress("Fitting the classifiers", 0)
        paper, default = (
            Tier(settings[name], fit_crf(Described(references + own * _LABELLED_REPEATS, name), method))
            for name, method in TIERS.items()
        )
        return BoneModel(paper, default, best_band(own), recipe.tuned(fold))

    for fold in range(len(FOLDS)):
        model(fold).save(fold_model_path(recipe.work, fold))
    return model(None)


def _paper_supervoxels(recipe: Recipe) -> SupervoxelSettings:
    path = recipe.work / "supervoxels.json"
    if not path.exists():
        names = [f"unlabelled/{name}" for name in _CALIBRATION]
        settings = calibrate_supervoxels(
            [(recipe.scan(n), recipe.reference(n, LAST_ROUND - 1)) for n in names]
        )
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(asdict(settings)))
    return SupervoxelSettings(**json.loads(path.read_bytes()))


def _describe_reference(recipe: Recipe, name: str, settings: dict[str, SupervoxelSettings]) -> Path:
    """The network knows these scans, so it is shown a low-dose copy, on which it errs as on new ones."""
    folder = recipe.place("described", Path(name).name)
    if not folder.exists():
        ct, labels = recipe.scan(name), recipe.reference(name, LAST_ROUND - 1)
        copy = low_dose_copy(ct)
        with replacing(folder) as scratch:
            describe(ct, labels, {"paper": settings["paper"]}, None, scratch)
            network = Network(recipe.round(LAST_ROUND))
            describe(
                copy, resize_labels(labels, copy.shape), {"default": settings["default"]}, network, scratch
            )
    return folder


def _describe_labelled(recipe: Recipe, fold: int, settings: dict[str, SupervoxelSettings]) -> Path:
    """Describe a fold's complete scan with the network that has not seen it."""
    name = FOLDS[fold][0]
    folder = recipe.place("described", name)
    if not folder.exists():
        ct = recipe.scan(f"bone/{name}")
        labels = training_labels(recipe.data / "bone" / name, ct, Network(recipe.round(LAST_ROUND)))
        with replacing(folder) as scratch:
            describe(ct, labels, settings, Network(recipe.tuned(fold)), scratch)
    return folder

"""Saved models: self-contained, and made of numbers and JSON only."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from es_features.errors import UserError
from es_features.models.decisions import positive_classes
from es_features.models.model import SkipGramModel, TextModel, Weights
from es_features.store import folder as folders
from es_features.store.folder import Draft, Folder
from es_features.store.scores import read_vocabulary, write_vocabulary

if TYPE_CHECKING:
    from es_features.models.baselines import BaselineModel


def write_model(draft: Draft, model: TextModel) -> None:
    draft.meta |= {"classes": model.classes, "link": model.link}
    if isinstance(model, SkipGramModel):
        write_vocabulary(draft, model.vocabulary)
        draft.meta |= {"analysis": model.analysis, "weighting": model.scanner.weighting}
        draft.append("coef", model.weights.coef, np.float32)
        draft.append("intercept", model.weights.intercept, np.float64)
        if model.weights.scale is not None:
            draft.append("scale", model.weights.scale, np.float32)
    else:
        baseline = cast("BaselineModel", model)
        draft.json("terms", baseline.terms)
        draft.meta["arrays"] = {name: array.dtype.name for name, array in baseline.arrays.items()}
        for name, array in baseline.arrays.items():
            draft.append(name, array, array.dtype)


def save_model(model: TextModel, path: str | PathLike[str]) -> None:
    with folders.writing(Path(path), "model", key="") as draft:
        write_model(draft, model)


def model_folder(path: Path) -> Folder:
    """A model's own folder, or the output folder that holds it."""
    return Folder(path if folders.exists(path) else path / "model", "model")


def load_model(path: str | PathLike[str]) -> Any:
    """The model saved in `path`, with `predict`, `predict_proba` and `explain`."""
    folder = model_folder(Path(path))
    meta = folder.meta
    if "arrays" in meta:
        from es_features.models.baselines import BaselineModel  # it alone needs SciPy

        if not set(meta["arrays"].values()) <= {"int64", "float64"}:
            raise folder.damaged(folders.MANIFEST)
        arrays = {name: np.array(folder.array(name, kind)) for name, kind in meta["arrays"].items()}
        return BaselineModel(folder.json("terms"), arrays, meta["classes"])
    vocabulary = read_vocabulary(folder)
    coef = np.array(folder.array("coef", np.float32))
    intercept = np.array(folder.array("intercept", np.float64))
    scale = np.array(folder.array("scale", np.float32)) if "scale.float32" in folder.files else None
    sides = len(positive_classes(len(meta["classes"])))
    if len(coef) != sides * len(vocabulary) or len(intercept) != sides:
        raise folder.damaged("coef.float32")
    if scale is not None and len(scale) != len(vocabulary):
        raise folder.damaged("scale.float32")
    weights = Weights(coef.reshape(sides, len(vocabulary)), intercept, scale, meta["link"])
    return SkipGramModel(meta["analysis"], vocabulary, meta["weighting"], weights, meta["classes"])


def load_skipgram_model(path: Path) -> SkipGramModel:
    if not isinstance(model := load_model(path), SkipGramModel):
        raise UserError(f"{path} holds a baseline, which has no skip-grams to show.")
    return model

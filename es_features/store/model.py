"""Saved models: self-contained, and made of numbers and JSON only."""

from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from es_features.errors import UserError
from es_features.kernels.matrix import Rows
from es_features.models.features.subwords import LONGEST, Subwords
from es_features.models.model import SkipGramModel, SubwordWeights, TextModel
from es_features.models.tasks import TASKS, Classes, Task
from es_features.models.weights import Unknown, Weights
from es_features.store import folder as folders
from es_features.store.folder import Draft, Folder
from es_features.store.scores import read_vocabulary, write_vocabulary

if TYPE_CHECKING:
    from es_features.studies.baselines import BaselineModel


def write_model(draft: Draft, model: TextModel) -> None:
    draft.meta["task"] = {"name": model.task.name, **asdict(model.task)}
    if not isinstance(model, SkipGramModel):
        baseline = cast("BaselineModel", model)
        draft.json("terms", baseline.terms)
        types = {name: array.dtype.name for name, array in baseline.arrays.items()}
        draft.meta |= {"type": "baseline", "arrays": types}
        for name, array in baseline.arrays.items():
            draft.append(name, array, array.dtype)
        return
    draft.meta |= {"type": "skipgrams", "analysis": model.analysis, "weighting": model.weighting}
    write_vocabulary(draft, model.vocabulary)
    draft.append("intercept", model.intercept, np.float64)
    draft.meta["unknown_scale"] = model.weights.unknown.scale
    _write_weights(draft, "", model.weights)
    if model.subwords:
        draft.append("subwords", model.subwords.subwords.codes, np.uint32)
        _write_weights(draft, "subwords.", model.subwords.weights)


def save_model(model: TextModel, path: str | PathLike[str]) -> None:
    with folders.writing(Path(path), "model", key="") as draft:
        write_model(draft, model)


def model_folder(path: Path) -> Folder:
    """A model's own folder, or the output folder that holds it."""
    return Folder(path if folders.exists(path) else path / "model", "model")


def load_model(path: str | PathLike[str]) -> SkipGramModel:
    """The model saved in `path`, or in the output folder `path`.

    A baseline from the papers comes back too. It predicts and scores, but cannot `explain`.
    """
    return cast(SkipGramModel, read_model(model_folder(Path(path))))


def load_skipgram_model(path: Path) -> SkipGramModel:
    if not isinstance(model := read_model(model_folder(path)), SkipGramModel):
        raise UserError(f"{path} holds a baseline, which has no skip-grams to show.")
    return model


def read_model(folder: Folder) -> TextModel:
    first_format = "type" not in folder.meta
    meta = folder.meta | _implied_by_format_1(folder.meta) if first_format else folder.meta
    fields = dict(meta["task"])
    task = TASKS[fields.pop("name")](**fields)
    if meta["type"] == "baseline":
        return _read_baseline(folder, task)
    vocabulary, subwords = read_vocabulary(folder), None
    intercept = np.array(folder.array("intercept", np.float64))
    if len(intercept) != task.n_outputs:
        raise folder.damaged("intercept.float64")
    shape = len(vocabulary), task.n_outputs
    weights = _read_weights(folder, "", shape, dense=first_format)
    unknown = Unknown(meta.get("unknown_scale", 0.0), int(vocabulary.level_ends[0]))
    weights = replace(weights, unknown=unknown)
    if "subwords.uint32" in folder.files:
        codes = np.array(folder.array("subwords", np.uint32))
        if len(codes) % LONGEST:
            raise folder.damaged("subwords.uint32")
        shape = len(codes) // LONGEST, task.n_outputs
        subwords = SubwordWeights(
            Subwords(codes.reshape(-1, LONGEST)), _read_weights(folder, "subwords.", shape)
        )
    return SkipGramModel(
        task, meta["analysis"], vocabulary, meta["weighting"], weights, intercept, subwords
    )


def _implied_by_format_1(meta: dict[str, Any]) -> dict[str, Any]:
    task = {"name": Classes.name, "classes": meta["classes"], "link": meta["link"]}
    return {"type": "baseline" if "arrays" in meta else "skipgrams", "task": task}


def _write_weights(draft: Draft, prefix: str, weights: Weights) -> None:
    draft.append(f"{prefix}sizes", np.diff(weights.coef.indptr), np.uint16)
    draft.append(f"{prefix}outputs", weights.coef.indices, np.uint16)
    draft.append(f"{prefix}coef", weights.coef.data, np.float32)
    if weights.scale is not None:
        draft.append(f"{prefix}scale", weights.scale, np.float32)


def _read_weights(
    folder: Folder, prefix: str, shape: tuple[int, int], dense: bool = False
) -> Weights:
    """Of `shape` (features, outputs). Format 1 stored them `dense`, an output at a time."""
    values, scale = np.array(folder.array(f"{prefix}coef", np.float32)), None
    if f"{prefix}scale.float32" in folder.files:
        scale = np.array(folder.array(f"{prefix}scale", np.float32))
        if len(scale) != shape[0]:
            raise folder.damaged(f"{prefix}scale.float32")
    if dense:
        if len(values) != shape[0] * shape[1]:
            raise folder.damaged("coef.float32")
        return Weights.of(values.reshape(shape[::-1]), scale)
    indptr = np.append(0, folder.array(f"{prefix}sizes", np.uint16).cumsum(dtype=np.int64))
    outputs = folder.array(f"{prefix}outputs", np.uint16).astype(np.int32)
    coef = Rows(values, outputs, indptr, shape[1])
    if len(coef) != shape[0] or not coef.is_sound() or np.diff(indptr).max(initial=0) > shape[1]:
        raise folder.damaged(f"{prefix}outputs.uint16")
    return Weights(coef, scale)


def _read_baseline(folder: Folder, task: Task) -> TextModel:
    from es_features.studies.baselines import BaselineModel  # it alone needs SciPy

    types = folder.meta["arrays"]
    if not set(types.values()) <= {"int64", "float64"}:
        raise folder.damaged(folders.MANIFEST)
    arrays = {name: np.array(folder.array(name, kind)) for name, kind in types.items()}
    return BaselineModel(folder.json("terms"), arrays, task)

"""Saved models: self-contained, and made of numbers and JSON only."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from es_features.errors import UserError
from es_features.models.blocks import BLOCKS
from es_features.models.drift import Moments, Usual
from es_features.models.model import SkipGramModel, TextModel
from es_features.models.records import Fields
from es_features.models.tasks import TASKS, Classes, Task
from es_features.store import folder as folders
from es_features.store.folder import Draft, Folder

if TYPE_CHECKING:
    from es_features.studies.baselines import BaselineModel


def write_model(draft: Draft, model: TextModel) -> None:
    draft.meta["task"] = {"name": model.task.name, **asdict(model.task)}
    draft.meta |= {role: list(names) or None for role, names in model.fields._asdict().items()}
    if not isinstance(model, SkipGramModel):
        baseline = cast("BaselineModel", model)
        draft.json("terms", baseline.terms)
        types = {name: array.dtype.name for name, array in baseline.arrays.items()}
        draft.meta |= {"type": "baseline", "arrays": types}
        for name, array in baseline.arrays.items():
            draft.append(name, array, array.dtype)
        return
    names = [block.name for block in model.blocks]
    draft.meta |= {"type": "skipgrams", "analysis": model.analysis, "blocks": names}
    draft.meta["usual"] = {name: m._asdict() for name, m in model.usual._asdict().items() if m}
    draft.append("intercept", model.intercept, np.float64)
    for block in model.blocks:
        block.write(draft)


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


def read_skipgram_model(folder: Folder) -> SkipGramModel:
    if not isinstance(model := read_model(folder), SkipGramModel):
        raise UserError(f"{folder.path} holds a baseline, which has no skip-grams to show.")
    return model


def read_model(folder: Folder) -> TextModel:
    meta = _implied_by_earlier_formats(folder) | folder.meta
    settings, fields = dict(meta["task"]), Fields.of(meta.get("text"), meta.get("keywords"))
    task = TASKS[settings.pop("name")](**settings)
    if meta["type"] == "baseline":
        return _read_baseline(folder, task, fields)
    intercept = np.array(folder.array("intercept", np.float64))
    if len(intercept) != task.n_outputs:
        raise folder.damaged("intercept.float64")
    blocks = [BLOCKS[name].read(folder, task.n_outputs) for name in meta["blocks"]]
    usual = Usual(**{name: Moments(**m) for name, m in meta.get("usual", {}).items()})
    return SkipGramModel(task, meta["analysis"], fields, blocks, intercept, usual)


def _implied_by_earlier_formats(folder: Folder) -> dict[str, Any]:
    """Format 2 listed no blocks, and format 1 had no type or task either."""
    meta = folder.meta
    return {
        "type": "baseline" if "arrays" in meta else "skipgrams",
        "task": {"name": Classes.name, "classes": meta.get("classes"), "link": meta.get("link")},
        "blocks": ["skipgrams", *(["subwords"] if "subwords.uint32" in folder.files else [])],
    }


def _read_baseline(folder: Folder, task: Task, fields: Fields) -> TextModel:
    from es_features.studies.baselines import BaselineModel  # it alone needs SciPy

    types = folder.meta["arrays"]
    if not set(types.values()) <= {"int64", "float64"}:
        raise folder.damaged(folders.MANIFEST)
    arrays = {name: np.array(folder.array(name, kind)) for name, kind in types.items()}
    return BaselineModel(folder.json("terms"), arrays, task, fields)

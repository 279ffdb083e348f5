"""The model that answers requests, and its replacement while the service runs."""

import logging
import time
from pathlib import Path
from typing import NamedTuple, Self

from es_features.errors import printable
from es_features.models.model import SkipGramModel
from es_features.store.folder import Folder
from es_features.store.model import model_folder, read_skipgram_model
from es_features.store.versions import PREVIOUS, stamp

POLL = 0.5  # seconds between looks at the folder
log = logging.getLogger(__name__)


class Served(NamedTuple):
    """A request reads this once, so that its answers and their version are of one model."""

    model: SkipGramModel
    name: str
    version: str
    date: str

    @classmethod
    def load(cls, directory: Path) -> Self:
        # A mapped file would crash the process if someone copied another over it.
        saved = Folder(model_folder(directory).path, "model", in_memory=True)
        model = read_skipgram_model(saved)
        # This loads the dictionary and the kernels, so that no request waits for them.
        text, names = "A first text.", model.fields.names
        model.explain(document := dict.fromkeys(names, text) if names else text)
        model.decide([document])
        path = directory.resolve()
        name = (path.parent if path.name in ("model", PREVIOUS) else path).name
        return cls(model, name, *stamp(saved))


class Watcher:
    """Holds the `current` model of a folder."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.current = Served.load(directory)
        #: Why the folder's model is not being served, or "" if it is.
        self.problem = ""

    def watch(self) -> None:
        while True:
            time.sleep(POLL)
            self.look()

    def look(self) -> None:
        """Take up a replaced model. A damaged one is tried again, as it may be half copied."""
        try:
            if stamp(model_folder(self._directory)).version != self.current.version:
                self.current = Served.load(self._directory)
                log.info("Now serving version %s", self.current.version)
            self.problem = ""
        except Exception as error:  # Whatever is wrong with the new model, the old one still works.
            if (problem := printable(str(error) or repr(error))) != self.problem:
                log.warning("warning: Still serving version %s. %s", self.current.version, problem)
            self.problem = problem

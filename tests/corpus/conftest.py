import logging

import pytest
from corpus_files import indexed


@pytest.fixture
def run(tmp_path, caplog):
    """Build an index; return its documents and the summary."""
    log = logging.getLogger("es_features.pipeline.index")
    caplog.set_level(logging.INFO, log.name)
    log.addHandler(caplog.handler)  # the command line may have stopped propagation

    def run(**data):
        caplog.clear()
        return indexed(tmp_path, **data).documents.collect(), caplog.text

    yield run
    log.removeHandler(caplog.handler)

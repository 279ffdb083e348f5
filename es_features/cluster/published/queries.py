"""Query JSON, built as bytes because a run sends millions. Lemmas enter only through `clause`."""

import numpy as np
import orjson

from es_features.kernels.arrays import Ints

PAGE = 10_000  # the most hits that one search may return


def clause(lemma: str) -> bytes:
    return orjson.dumps({"span_term": {"lemmas": lemma}})


def span_near(clauses: bytes, slop: int, boost: float = 1) -> bytes:
    return b'{"span_near":{"clauses":[%b],"slop":%d,"in_order":true,"boost":%r}}' % (
        clauses,
        slop,
        boost,
    )


def within(rows: range) -> bytes:
    return b'{"range":{"row":{"gte":%d,"lt":%d}}}' % (rows.start, rows.stop)


def among(rows: Ints) -> bytes:
    """A document's `_id` is its row number."""
    numbers = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
    return b'{"ids":{"values":%b}}' % numbers


def filtered(query: bytes, only: bytes) -> bytes:
    """The hits of `query` that pass the filter `only`, with their scores."""
    return b'{"bool":{"must":%b,"filter":%b}}' % (query, only)


def summed(parts: list[bytes]) -> bytes:
    """The hits of any part, scored as the sum of the parts."""
    return b'{"bool":{"should":[%b]}}' % b",".join(parts)


def search(query: bytes, size: int, after: int = -1) -> bytes:
    """One page of `[row, score]` pairs, past row `after`.

    The score is a sort key because `track_scores` would run the query a second time.
    """
    resume = b',"search_after":[%d,0]' % after if after >= 0 else b""
    return (
        b'{"query":%b,"size":%d,"sort":["row","_score"],"stored_fields":"_none_",'
        b'"track_total_hits":false%b}' % (query, size, resume)
    )

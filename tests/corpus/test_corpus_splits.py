import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from es_features.models.splits import hold_out, units


def test_texts_and_groups_link_rows_in_chains():
    hashes = np.array([9, 7, 9, 5, 3, 2], np.uint64)
    assert units(hashes).tolist() == [0, 1, 0, 2, 3, 4]
    assert units(hashes, np.array([40, -1, 8, 8, -1, 40])).tolist() == [0, 1, 0, 0, 2, 0]


def test_each_label_gives_its_share():
    labels = np.repeat([0, 1, 2, 3], [100, 20, 2, 1])
    held = hold_out(labels, np.arange(len(labels)), 0.2, seed=3)
    assert np.bincount(labels[held], minlength=4).tolist() == [20, 4, 1, 0]


def test_a_huge_unit_does_not_upset_the_share():
    unit = np.maximum(np.arange(100), 59)
    for seed in range(20):
        assert hold_out(np.zeros(100, int), unit, 0.2, seed).sum() == 20


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12))), st.floats(0, 0.99))
def test_units_are_never_divided_and_train_is_never_empty(rows, share):
    labels, unit = np.array(rows, int).reshape(-1, 2).T
    held = hold_out(labels, unit, share, seed=0)
    assert not set(unit[held]) & set(unit[~held])
    assert not rows or not held.all()

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from es_features.models.splits import folds, hold_out


def keys(values):
    return np.array(values, np.uint64)


def no_groups(count):
    return np.zeros(count, np.uint64)


def test_each_class_gives_its_share_and_every_row_is_held_out_once():
    labels = np.repeat([0, 1, 2, 3], [100, 20, 2, 1])
    found = folds(labels, keys(range(1, 124)), no_groups(123), 0.2, seed=3)
    assert (sum(fold.held for fold in found) == 1).all()
    for fold in found:
        assert np.bincount(labels[fold.held])[:2].tolist() == [20, 4]


def test_classes_of_one_row_spread_over_the_folds():
    found = folds(np.arange(100), keys(range(1, 101)), no_groups(100), 0.2, seed=0)
    assert all(18 <= fold.held.sum() <= 22 for fold in found)


def test_a_huge_set_of_copies_does_not_upset_the_share():
    hashes = keys(np.maximum(np.arange(100), 59))
    for seed in range(20):
        assert 15 <= hold_out(np.zeros(100, int), hashes, no_groups(100), 0.2, seed).sum() <= 25


def test_a_shared_text_links_two_groups():
    hashes, groups = keys([*range(1, 100), 1]), keys(1 + np.arange(100) // 2)
    for held, unseen in folds(np.zeros(100, int), hashes, groups, 0.2, seed=0):
        assert len(set(held[[0, 1, 98, 99]])) == 1 and (held == unseen).all()


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 12))), st.floats(0.01, 0.99))
def test_copies_stay_together_in_any_order_and_every_class_keeps_a_training_row(rows, share):
    labels, hashes = np.array(rows, int).reshape(-1, 2).T
    held = hold_out(labels, keys(hashes), no_groups(len(rows)), share, seed=0)
    assert not set(hashes[held]) & set(hashes[~held])
    assert set(labels[~held]) == set(labels)
    backwards = hold_out(labels[::-1], keys(hashes[::-1]), no_groups(len(rows)), share, seed=0)
    assert (backwards[::-1] == held).all()

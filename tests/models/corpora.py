"""Invented text that no model can classify perfectly, so that a loss of quality shows."""

import numpy as np


def noisy(count, shares, seed, noise=0.0):
    """Random words, with one telling word for each class that `noise` sometimes replaces."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), count, p=shares)
    hint = np.where(rng.random(count) < noise, rng.choice(len(shares), count, p=shares), y)
    words = rng.integers(0, 300, (count, 8))
    rows = zip(words, hint, strict=True)
    return [f"{' '.join(f'w{w}' for w in row)} hint{h}" for row, h in rows], y


def coin(count, size, seed):
    letters = np.random.default_rng(seed).choice(list("bcdfghjklmnpqrtvwxz"), (count, size))
    return np.array(["".join(word) for word in letters])


class Topics:
    """Each class prefers its own words, whose spelling says nothing. The best guess is known."""

    def __init__(self, classes, own_words=30, purity=0.3):
        self.words = coin(classes * own_words, 5, seed=0)
        own = np.repeat(np.eye(classes), own_words, axis=1) / own_words
        self.rates = purity * own + (1 - purity) / len(self.words)

    def sample(self, count, seed, length=12):
        """Texts, their classes, and the best possible guesses."""
        rng = np.random.default_rng(seed)
        y = rng.permutation(count) % len(self.rates)
        ids = np.array([rng.choice(len(self.words), length, p=self.rates[c]) for c in y])
        best = np.log(self.rates)[:, ids].sum(axis=2).argmax(axis=0)
        return [" ".join(self.words[row]) for row in ids], y, best


def inflected(count, seed):
    """A stem tells the class, and its ending is so varied that whole words hardly repeat."""
    rng = np.random.default_rng(seed)
    stems, y = coin(20, 5, seed=1), rng.integers(0, 2, count)
    telling = stems[2 * rng.integers(0, 10, count) + y]
    endings, others = (
        coin(count, 3, seed + 100),
        coin(50, 4, seed=2)[rng.integers(0, 50, (count, 4))],
    )
    return [f"{a}{b} {' '.join(c)}" for a, b, c in zip(telling, endings, others, strict=True)], y

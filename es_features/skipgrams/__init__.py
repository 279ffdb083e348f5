"""Lemma ids to a vocabulary of skip-grams, and to their scores."""

"""Turn text into lemma ids."""

"""What a model reads: a block of skip-grams, and a block of subwords."""

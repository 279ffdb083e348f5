"""The papers' experiments and baselines. An ordinary run needs none of this."""

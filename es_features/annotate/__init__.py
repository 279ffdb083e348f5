"""A page on which a person labels documents while a model learns from them."""

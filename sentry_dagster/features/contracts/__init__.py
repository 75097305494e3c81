"""Schema contracts: the schemas that tables promise, and how live tables differ from them."""

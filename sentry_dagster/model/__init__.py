"""Names, types, schemas and results: frozen values with no I/O."""

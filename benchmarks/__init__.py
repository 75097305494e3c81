"""`python -m benchmarks [NAME...]`. Each module with a `run(bench)` is a benchmark of that name."""

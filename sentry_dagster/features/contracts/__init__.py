"""Schema contracts: the schemas that tables promise, and the drift of live tables from them.

`workflow` is the entry point. `lock` reads and writes lock files, and `driftbrake` reads that
tool's. `live_schemas` reads the current schemas, and `drift` compares the two. `model` and `report`
define and present the result.
"""

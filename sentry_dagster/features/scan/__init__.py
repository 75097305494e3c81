"""The engineering scan, which looks for risky practices in code, jobs and warehouses.

`workflow` runs a scan. `sources` and `bundles` fill an `inventory`; `heuristics`, helped by
`schedules`, search it; and `judge` turns their hits into findings. `mining` suggests keys and rules
from checks in the code, and `summary` asks a language model for an overview. `model`, `ledger` and
`report` define, store and present the results.
"""

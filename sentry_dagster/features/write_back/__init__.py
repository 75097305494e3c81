"""Write-back: warnings about a held table, written to its consumers' pages in a data catalog.

`workflow` decides what each consumer should show, and `ledger` stores that until it is delivered.
`datahub` and `unity_catalog` write to those catalogs. `model` and `report` define and present the
result.
"""

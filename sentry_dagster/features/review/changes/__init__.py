"""Finds the tables that a code change affects, without running any of the code.

`touched` is the entry point, and `git` reads the change. `dbt` traces it through a manifest.
`bundle_trace`, `programs` and `unreferenced_code` trace it through Asset Bundles. Each tracer
returns a `trace.Trace`.
"""

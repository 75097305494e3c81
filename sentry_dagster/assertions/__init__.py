"""The logic of `assert:`, with no I/O.

`plan` fits assertions to two schemas, `sql` writes the queries, and `evaluate` has an engine run
them and reads the results. `assessment.assertions` is the one caller.
"""

"""Static analysis of notebooks, Python, SQL and Asset Bundles: which tables they read and write.

`reader.read_code` is the entry point for one file, and `facts` defines its result. `cells` splits a
file by language. `python`, `expressions`, `values`, `spark`, `lakeflow` and `checks` interpret
Python; `sql`, `sql_words` and `stars` interpret SQL; and both record what they find in a `session`.
`bundle`, `bundle_settings` and `tasks` read job definitions, and `secrets` finds credentials.
Nothing here runs the code or opens a file: callers supply the text.
"""

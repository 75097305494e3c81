"""Tables declared in Python, and the `plan` and `apply` commands that make live tables match.

`declaration`, `delta_types` and `validity` define and validate a declaration, and `loading` imports
one. `planner` builds a plan from `steps`, `refusals`, `properties` and `order`, and `ddl` gives
each step its SQL. `review` and `approval` apply the policy to the plan, and `workflow` runs it
through one of the `catalogs`. `python_source` writes declarations for existing tables. `model` and
`report` define and present the result.
"""

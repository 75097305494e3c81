"""Tables declared in Python, and the `plan` and `apply` that bring live tables in line."""

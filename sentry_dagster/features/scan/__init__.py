"""The engineering scan's logic: heuristics over an inventory, and rules mined from code."""

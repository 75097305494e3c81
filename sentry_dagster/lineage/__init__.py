"""Where lineage comes from, and the walk that turns it into a blast radius."""

"""From a diff and its blast radius to a verdict. Pure logic."""

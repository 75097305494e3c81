"""Checking one write, and aiming it at a sandbox. Nothing here runs SQL."""

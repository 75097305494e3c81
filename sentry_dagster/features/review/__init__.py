"""Reviews changed code before it is merged, by comparing the tables it built with production.

`workflow` assesses given candidates. `pull_request` reviews the checked-out branch, and `refs`
reviews the git refs that a sensor watches. Both use `changes` to find which tables a branch
affects. `github` publishes the result to GitHub Actions.
"""

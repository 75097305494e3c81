"""Keeps Dagster's pages true after the run that made them.

Dagster shows the last result that it was given. An approval, a publish, the end of a bypass or a
crash can each make that result wrong, so the sensors and the jobs give it a new one.
"""

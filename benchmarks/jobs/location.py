"""Loading the large project for one step, with `protect` if a sentry.yml is given."""

from large_project import dependencies, load, load_small


def prepare(config=None, small_config=None):
    load_small(small_config)
    return lambda: len(load(dependencies(), "ordinary", config).nodes)

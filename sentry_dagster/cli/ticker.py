"""Progress for work that turns out to be long. Quick work prints nothing."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sentry_dagster.cli.output import progress

QUIET_FOR = 2.0
_REPEAT_AFTER = 15.0


class _Steps(logging.Handler):
    def __init__(self, step: str) -> None:
        super().__init__()
        self.step = step

    def emit(self, record: logging.LogRecord) -> None:
        self.step = record.getMessage()


@contextmanager
def ticking(first_step: str) -> Iterator[None]:
    """While the block runs, print the latest message of the `sentry_dagster.progress` logger.

    Nothing is printed in the first two seconds. Each line gives the time elapsed.
    """
    steps, done, started = _Steps(first_step), threading.Event(), time.monotonic()

    def tick() -> None:
        said, said_at = None, started
        while not done.wait(QUIET_FOR):
            now = time.monotonic()
            if steps.step != said or now - said_at > _REPEAT_AFTER:
                said, said_at = steps.step, now
                progress(f"{said}... ({now - started:.0f} s)")

    logger, thread = logging.getLogger("sentry_dagster.progress"), threading.Thread(target=tick)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(steps)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        logger.removeHandler(steps)
        logger.setLevel(level)

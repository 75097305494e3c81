"""`check` after an append, beside the first release, which judged no load."""

import io
import subprocess
import sys
import tarfile

from benchmarks.harness import CACHE, HERE, Goal, agree
from benchmarks.lineitem import Lineitem

FIRST_RELEASE = "b31db88"


def run(bench):
    """`appended` adds old dates again, so it is held, and its check also works out the advice."""
    data = Lineitem(bench.scale)
    for kind, table, held in (
        ("an ordinary append", data.next_days(), False),
        ("an append that is held", data.appended(), True),
    ):
        work = f"`check` after {kind}, {data.size}"
        ours, first = bench.race(
            (work, "check", table),
            (f"{work}, the first release", "check", table, _first_release()),
        )
        verdict, added = ours.answer
        agree("check", [verdict == "needs_human", added], [held, first.answer[1]])
        ratio = ours.seconds / first.seconds
        measured = f"{ratio:.2f}x ({ours.seconds:.2f} s, {added:,} rows)"
        yield Goal(work, "at most 1.3x the first release", measured, ratio <= 1.3)


def _first_release():
    """A folder with the package as it was first released, from this repository's history."""
    folder = CACHE / FIRST_RELEASE
    if not folder.exists():
        command = ["git", "archive", FIRST_RELEASE, "sentry_dagster"]
        done = subprocess.run(command, cwd=HERE.parent, capture_output=True, check=False)
        if done.returncode:
            sys.exit(f"This clone lacks commit {FIRST_RELEASE}. Run `git fetch --unshallow`.")
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
            archive.extractall(folder, filter="data")
    return folder

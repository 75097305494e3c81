"""`check` after an append, beside the first release, which judged no load."""

import io
import subprocess
import sys
import tarfile

from benchmarks.harness import CACHE, HERE, Goal, agree
from benchmarks.lineitem import APPENDED, Lineitem

FIRST_RELEASE = "b31db88"


def run(bench):
    data = Lineitem(bench.scale)
    work, table = f"`check` after an append, {data.size}", data.appended()
    judged, plain, first = bench.race(
        (f"{work}, judging the load", "check", table),
        (f"{work}, `learn: false`", "check", table, "off"),
        (f"{work}, the first release", "check", table, "default", _first_release()),
    )
    for timing in (judged, plain, first):
        agree("check", timing.answer[1], APPENDED)
    work, ratio = f"Judging {APPENDED:,} appended rows", judged.seconds / first.seconds
    measured = f"{ratio:.2f}x ({judged.seconds:.2f} s)"
    yield Goal(work, "at most 1.3x the first release's check", measured, ratio <= 1.3)
    yield Goal(work, "none", f"{judged.seconds / plain.seconds:.2f}x `learn: false`", None)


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

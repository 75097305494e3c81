"""Runs one job, under any Python. Its `prepare(*arguments)` returns the work that is timed."""

import importlib
import json
import os
import resource
import sys
import time
from pathlib import Path


def cpu_seconds():
    """On Linux this includes the processes that the job started and that still run, like a JVM."""
    listed = Path(f"/proc/self/task/{os.getpid()}/children")
    children = listed.read_text().split() if listed.exists() else []
    stats = (Path("/proc", pid, "stat").read_text().rpartition(")")[2].split() for pid in children)
    ticks = sum(int(stat[11]) + int(stat[12]) for stat in stats)
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def peak_gigabytes():
    """On Linux `ru_maxrss` starts from the parent's, so the process's own status is read."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or NumPy's import spins a core into the timed work.
    work = importlib.import_module(sys.argv[1]).prepare(*sys.argv[2:])
    started, cpu = time.perf_counter(), cpu_seconds()
    answer = work()
    times = {"seconds": time.perf_counter() - started, "cpu": cpu_seconds() - cpu}
    print(json.dumps({**times, "gigabytes": peak_gigabytes(), "answer": answer}))

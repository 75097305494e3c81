"""Timing work in a process of its own, and printing the figures."""

import json
import os
import platform
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parent / ".bench"


@dataclass(frozen=True)
class Goal:
    """A line of the results. `met` is None for a figure with no target."""

    work: str
    target: str
    measured: str
    met: bool | None


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu: float
    gigabytes: float
    answer: object


@dataclass
class Bench:
    scale: float
    runs: int
    peers: bool
    timings: dict[str, Timing] = field(default_factory=dict)

    def time(self, label, job, *arguments, **options):
        """The best run of `jobs/<job>.py`, imports not counted."""
        return self.race((label, job, *arguments), **options)[0]

    def race(self, *entries, python=sys.executable, runs=None, limit=None):
        """The same for several jobs, which take turns so that a slow spell falls on them all.

        A job that takes over `limit` seconds is stopped, and `TimeoutExpired` is raised.
        """
        for _ in range(runs or self.runs):
            for label, job, *arguments in entries:
                say(f"Timing {label}")
                output = run_quietly(
                    [python, HERE / "jobs" / "timer.py", job, *map(str, arguments)], limit
                )
                found = Timing(**json.loads(output.splitlines()[-1]))
                best = self.timings.setdefault(label, found)
                self.timings[label] = min(best, found, key=lambda timing: timing.seconds)
        return [self.timings[label] for label, *_ in entries]

    def table(self):
        rows = [
            (label, f"{t.seconds:.2f}", f"{t.cpu:.2f}", f"{t.gigabytes:.2f}")
            for label, t in self.timings.items()
        ]
        return markdown(("Run", "Seconds", "CPU seconds", "Peak GB"), rows)


def agree(what, found, expected):
    if found != expected:
        sys.exit(f"{what} gave {found}, and not {expected}. Its time would mean nothing.")


def environment(name, *requirements):
    """The `bin` of a cached virtual environment that holds just these."""
    folder = CACHE / "environments" / name
    stamp, wanted = folder / "requirements", "\n".join(requirements)
    if not stamp.exists() or stamp.read_text() != wanted:
        say(f"Installing {name}")
        run_quietly([sys.executable, "-m", "venv", "--clear", folder])
        run_quietly([folder / "bin" / "python", "-m", "pip", "install", "--quiet", *requirements])
        stamp.write_text(wanted)
    return folder / "bin"


def run_quietly(command, limit=None):
    CACHE.mkdir(exist_ok=True)
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=CACHE, check=False, timeout=limit
    )
    if done.returncode:
        sys.exit(
            f"{' '.join(map(str, command))} failed ({done.returncode}):\n{done.stderr[-3000:]}"
        )
    return done.stdout


def say(message):
    print(message, file=sys.stderr, flush=True)


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def hardware():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    libraries = ", ".join(f"{name} {version(name)}" for name in ("duckdb", "deltalake"))
    return (
        f"{os.cpu_count()} cores of {next(names, platform.processor())}, {memory:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}."
    )

import argparse
import importlib
import pkgutil
import sys
from pathlib import Path

from benchmarks.harness import Bench, hardware, markdown


def benchmarks():
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [module.name for module in found if not module.ispkg and module.name[0] != "_"]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "run")}


def main():
    known = benchmarks()
    parser = argparse.ArgumentParser("python -m benchmarks", description="Prints Markdown tables.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Of: {', '.join(known)}.")
    parser.add_argument("--scale", type=float, default=1, help="1 is 6M rows.")
    parser.add_argument("--runs", type=int, default=3, help="The best of this many counts.")
    parser.add_argument("--no-peers", action="store_true", help="Leave the other tools out.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark {min(unknown)}. Choose from: {', '.join(known)}.")
    bench = Bench(arguments.scale, arguments.runs, not arguments.no_peers)
    goals = [goal for name in arguments.names or known for goal in known[name].run(bench)]
    print(f"{hardware()}\n")
    rows = [
        (g.work, g.target, g.measured, {True: "yes", False: "**no**", None: ""}[g.met])
        for g in goals
    ]
    print(markdown(("Work", "Target", "Measured", "Met"), rows))
    if bench.timings:
        print(f"\n{bench.table()}")


if __name__ == "__main__":
    sys.exit(main())

"""Measures lockbpf beside its peers and prints the tables of docs/performance.md. Needs root."""

import argparse
import platform
import re
import tempfile
from pathlib import Path

import cost
import loader
from tracers import Bench

SECTIONS = {section.__name__.replace("_", "-"): section for section in (
    cost.pair, cost.budget, cost.every_call, loader.start_up, loader.reports, loader.memory,
    loader.soak)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=8, help="how often each comparison is made")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")

    cpus = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{len(cpus)} x {cpus[0]}, Linux {platform.release()}")
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="lockbpf-bench-") as scratch:
            SECTIONS[name](Bench(arguments.build.resolve(), Path(scratch), arguments.rounds))


if __name__ == "__main__":
    main()

"""lockbpf's own time and memory."""

import concurrent.futures
import contextlib
import json
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import workloads
from tracers import Bench, await_line, lockbpf, memory_mb, running

FORMATS = "text json html folded pprof trace dot bgv jfr dvm rules events".split()
PROGRAMS = Path(__file__).resolve().parents[2] / "tests" / "programs"


def timed(bench: Bench, *arguments: object) -> tuple[float, float]:
    """The best time of a few runs in seconds, and the peak memory in MB."""
    runs = []
    for _ in range(3):
        start = time.monotonic()
        done = subprocess.run(["/usr/bin/time", "-f", "%M", bench.lockbpf, *map(str, arguments)],
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
        if done.returncode not in (0, 3):
            raise RuntimeError(done.stderr.decode())
        runs.append((time.monotonic() - start, int(done.stderr.split()[-1]) / 1000))
        if runs[-1][0] > 3:
            break
    return min(runs)


def seconds_to_first_call(bench: Bench, pid: int) -> float:
    start = time.monotonic()
    with running([bench.lockbpf, "-p", str(pid), "-f", "events"], stdout=subprocess.PIPE) as tracer:
        await_line(tracer.stdout, "acquire")
        return time.monotonic() - start


def build_with_huge_debug_info(bench: Bench) -> Path:
    """A program linked with hundreds of copies of the types of the whole C++ library."""
    types, program = bench.scratch / "types.o", bench.scratch / "huge"
    subprocess.run(["g++", "-std=c++20", "-g", "-fno-eliminate-unused-debug-types", "-c", "-xc++",
                    "-", "-o", types], input=b"#include <bits/stdc++.h>\n", check=True)
    sizes = subprocess.check_output(["size", "-A", types], text=True)
    copies = int(500e6 / workloads.number_after(r"\.debug_info", sizes)) + 1
    subprocess.run(["g++", "-O2", "-g", "-D_GNU_SOURCE", "-o", program, *[types] * copies, "-xc",
                    PROGRAMS / "churn.c"], check=True)
    return program


def start_up(bench: Bench) -> None:
    """Attaching, detaching, and the time to the first event."""
    print("| Start | Seconds |\n|---|---|")
    with workloads.pairs(bench) as (pid, _):
        print(f"| attach and detach | {timed(bench, '-p', pid, '-d', '1ms')[0]:.2f} |")
    print(f"| launch `true` | {timed(bench, '--', 'true')[0]:.2f} |")

    @contextlib.contextmanager
    def first_call(pid: int) -> Iterator[None]:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            seconds = pool.submit(seconds_to_first_call, bench, pid)
            yield
        print(f"| first event, MariaDB | {seconds.result():.2f} |")

    with workloads.mariadb(bench) as run:
        run(first_call, 3)
    program = build_with_huge_debug_info(bench)
    with running([str(program), "60"], stdout=subprocess.PIPE) as target:
        await_line(target.stdout, "ready")
        print(f"| first event, {program.stat().st_size / 1e6:.0f} MB of debug info | "
              f"{seconds_to_first_call(bench, target.pid):.2f} |")


def record(bench: Bench, run: workloads.Workload, name: str, seconds: int) -> tuple[Path, int]:
    path = bench.scratch / f"{name}-{seconds}.lbpf"
    run(lambda pid: lockbpf(bench, pid, "--overhead", "100", "-o", str(path)), seconds)
    report = subprocess.run([bench.lockbpf, "report", "-f", "json", path], stdout=subprocess.PIPE,
                            check=False)
    return path, json.loads(report.stdout)["coverage"]["events"]


def write_mono_trace(path: Path, lines: int) -> None:
    chance = random.Random(1)
    stacks = [",".join(hex(0x7f0000400000 + chance.randrange(5000) * 16) for _ in range(5))
              for _ in range(2000)]
    with path.open("w") as out:
        for _ in range(lines // 4):
            thread, inner = f"{0x7f0000001000 + chance.randrange(8):x}", chance.randrange(4, 12)
            for record_type, kind in ((3, 1), (3, inner), (4, inner), (4, 1)):
                out.write(f"{thread},{record_type},{kind},{0x55550000 + kind * 64:#x},"
                          f"{chance.choice(stacks)}\n")


def reports(bench: Bench) -> None:
    """Reading recordings, through every format, at two sizes."""
    with workloads.memcached(bench) as run:
        small, large = record(bench, run, "memcached", 2), record(bench, run, "memcached", 20)
    with workloads.mariadb(bench) as run:
        other = record(bench, run, "MariaDB", 10)

    print("| Recording | Events | Bytes an event | M events/s | MB |\n" + "|---" * 5 + "|")
    for path, events in (small, large, other):
        seconds, megabytes = timed(bench, "report", path)
        print(f"| {path.stem} s | {events:,} | {path.stat().st_size / events:.1f} | "
              f"{events / seconds / 1e6:.1f} | {megabytes:.0f} |")

    print("\n| Command | Seconds | MB | Seconds, ten times the events | MB |\n" + "|---" * 5 + "|")
    for name in [*FORMATS, "diff"]:
        cells = []
        for path, _ in (small, large):
            command = ["diff", path, path] if name == "diff" else ["report", "-f", name, path]
            cells.append("{:.2f} | {:.0f}".format(*timed(bench, *command)))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("\n| Mono trace | M lines/s | MB |\n|---|---|---|")
    for lines in (400_000, 4_000_000):
        write_mono_trace(bench.scratch / "locks.1", lines)
        seconds, megabytes = timed(bench, "report", "-f", "mono", bench.scratch / "locks.1")
        print(f"| {lines:,} lines | {lines / seconds / 1e6:.1f} | {megabytes:.0f} |")


def memory(bench: Bench) -> None:
    """Resident memory and BPF maps on MariaDB. Maps that are also mapped count twice."""
    print("| Budget | MB |\n|---|---|")

    @contextlib.contextmanager
    def measured(budget: str, pid: int) -> Iterator[None]:
        with lockbpf(bench, pid, "--overhead", budget) as tracer:
            yield
            print(f"| {budget} | {memory_mb(tracer['tracer']):.0f} |")

    with workloads.mariadb(bench) as run:
        run(lambda pid: measured("5", pid), 10)
        run(lambda pid: measured("100", pid), 10)


def soak(bench: Bench) -> None:
    """Memory over ten minutes of a process that keeps creating threads and locks."""
    program = bench.scratch / "churn"
    subprocess.run(["gcc", "-O2", "-g", "-D_GNU_SOURCE", "-o", program, PROGRAMS / "churn.c"],
                   check=True)
    print("| Minute | MB at the default budget | MB with every call probed |\n|---|---|---|")
    with contextlib.ExitStack() as stack:
        tracers = []
        for budget in ("5", "100"):
            target = stack.enter_context(running([str(program), "660"], stdout=subprocess.PIPE))
            await_line(target.stdout, "ready")
            tracers.append(stack.enter_context(lockbpf(bench, target.pid, "--overhead", budget)))
        for minute in range(1, 11):
            time.sleep(60)
            sizes = " | ".join(f"{memory_mb(tracer['tracer']):.0f}" for tracer in tracers)
            print(f"| {minute} | {sizes} |", flush=True)
    print(f"\n{tracers[1]['threads']:,} threads and {tracers[1]['events']:,} events.")

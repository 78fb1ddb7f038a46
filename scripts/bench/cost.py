"""What tracing costs the target."""

import contextlib
import functools
import statistics
import subprocess
from collections.abc import Callable
from typing import Any

import workloads
from tracers import Bench, running, trace

TRACED_SECONDS = 10  # as long as an attach lasts by default
UNTRACED_SECONDS = 5
Traces = dict[str, list[dict[str, Any]]]
Start = Callable[[Bench], contextlib.AbstractContextManager[workloads.Workload]]


def pair(bench: Bench) -> None:
    """One lock and unlock pair, in four processes that take turns."""
    with contextlib.ExitStack() as stack:
        asks = {}
        for how in ("untraced", "floor", "100", "bpftrace"):
            pid, asks[how] = stack.enter_context(workloads.pairs(bench))
            coverage = stack.enter_context(trace(bench, how, pid))
            if how == "100":
                ours = coverage

        def best(how: str, job: str) -> float:
            return asks[how](f"{job} 3200 8")

        turns = [{how: best(how, "mutex 12 1 1") for how in asks} for _ in range(4 * bench.rounds)]
        cost = {how: min(turn[how] for turn in turns) for how in asks}
        print("| Pair at depth 12 | ns | Against the floor |\n|---|---|---|")
        for how, nanoseconds in cost.items():
            name = "lockbpf" if how == "100" else how
            print(f"| {name} | {nanoseconds:,.0f} | {nanoseconds / cost['floor']:.2f} |")
        print(f"\nlockbpf is {cost['bpftrace'] / cost['100']:.1f} times cheaper than bpftrace.\n")

        print("| Kind | Depth | Stacks | Threads | ns | Against the floor |\n" + "|---" * 6 + "|")
        jobs = [f"mutex {depth} 1 1" for depth in (4, 30, 100)] + ["mutex 30 4096 1"]
        jobs += [f"{kind} 12 1 1" for kind in
                 ("trylock", "timedlock", "rdlock", "wrlock", "tryrdlock", "spin")]
        jobs += [f"{kind} 12 1 2" for kind in ("mutex", "wrlock", "spin")]
        for job in jobs:
            many = "4096" in job  # each stack has to come round several times
            nanoseconds = min(asks["100"](f"{job} 262144 2") if many else best("100", job)
                              for _ in range(bench.rounds))
            print(f"| {' | '.join(job.split())} | {nanoseconds:,.0f} | "
                  f"{nanoseconds / cost['floor']:.2f} |")
    print(f"\n{ours['events']:,} events, {ours['lost_events']} lost.")


def alternate(bench: Bench, name: str, start: Start, ways: list[str], beside: int = 0) -> Traces:
    """Each traced run is set against the untraced runs on either side of it."""
    kept: dict[str, list[tuple[float, float]]] = {how: [] for how in ways}
    seen: Traces = {how: [] for how in ways}

    @contextlib.contextmanager
    def tracer(how: str, pid: int) -> Any:
        with trace(bench, how, beside or pid) as coverage:
            yield
        seen[how].append(coverage)

    untraced = functools.partial(trace, bench, "untraced")
    # db_bench starts afresh each time and slows as its database fills: its runs must be alike.
    untraced_seconds = TRACED_SECONDS if start is workloads.rocksdb else UNTRACED_SECONDS
    with start(bench) as run:
        run(untraced, TRACED_SECONDS)
        before = run(untraced, untraced_seconds)
        for how in ways * bench.rounds:
            traced = run(functools.partial(tracer, how), TRACED_SECONDS)
            after = run(untraced, untraced_seconds)
            kept[how].append((2 * traced.per_second / (before.per_second + after.per_second),
                              2 * traced.p99_us / (before.p99_us + after.p99_us or 1)))
            before = after

    for how in ways:
        shares = [share for share, _ in kept[how]]
        error = statistics.stdev(shares) / len(shares) ** 0.5 if len(shares) > 1 else 0
        p99 = statistics.median(ratio for _, ratio in kept[how])
        probed = statistics.mean(each.get("probed_fraction", 1) for each in seen[how])
        lost = sum(each.get("lost_events", 0) for each in seen[how])
        print(f"| {name} | {how} | {statistics.mean(shares):.3f} ± {error:.3f} | "
              f"{f'{p99:.2f}' if p99 else ''} | {probed:.1%} | {lost} |", flush=True)
    return seen


def compare_waiting(name: str, traces: Traces) -> None:
    """The waiting for the busiest static lock, which has one name in every run, and for all."""
    def waited_ms(trace_result: dict[str, Any], lock_name: str | None) -> float:
        return float(sum(lock["wait_ns"] for lock in trace_result["locks"]
                         if lock_name in (None, lock["name"])) / 1e6)

    names = {lock["name"] for each in traces["0"] for lock in each["locks"]
             if lock["named_by"] == "variable"}
    busiest = sorted(names, key=lambda lock: -sum(waited_ms(each, lock) for each in traces["0"]))
    for lock in [*busiest[:1], None]:
        runs = [[waited_ms(each, lock) for each in traces[how]] for how in ("5", "0")]
        cells = [f"{statistics.mean(run):.0f} ± {statistics.pstdev(run):.0f}" for run in runs]
        print(f"| {name} | {lock or 'all'} | {' | '.join(cells)} |")


HEADING = "| Program | Budget | Throughput kept | p99 ratio | Probed | Lost |\n" + "|---" * 6 + "|"
SERVERS: dict[str, Start] = {"memcached": workloads.memcached, "MariaDB": workloads.mariadb,
                             "RocksDB": workloads.rocksdb}


def budget(bench: Bench) -> None:
    """The default attach, and no probes at all."""
    print(HEADING)
    traces = {name: alternate(bench, name, start, ["5", "0"]) for name, start in SERVERS.items()}
    alternate(bench, "a thread that only locks", workloads.locker, ["5"])
    with running(["sleep", "3600"], stdin=subprocess.DEVNULL) as idle:
        alternate(bench, "memcached, while another is traced", workloads.memcached, ["5"], idle.pid)
    print("\n| Program | Lock | ms of waiting, budget 5 | Budget 0 |\n|---|---|---|---|")
    for name, server_traces in traces.items():
        compare_waiting(name, server_traces)


def every_call(bench: Bench) -> None:
    """Every call probed, beside the floor and bpftrace."""
    print(HEADING)
    for name in ("memcached", "MariaDB"):
        alternate(bench, name, SERVERS[name], ["floor", "100", "bpftrace"])

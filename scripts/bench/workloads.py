"""The programs that are traced. Each is a context manager that yields a Workload."""

import contextlib
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tracers import Bench, await_line, running

Tracer = Callable[[int], contextlib.AbstractContextManager[Any]]
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@dataclass
class Sample:
    per_second: float
    p99_us: float


# Runs a load for some seconds, while the tracer is on the process that serves it.
Workload = Callable[[Tracer, int], Sample]


def number_after(pattern: str, text: str) -> float:
    found = re.search(pattern + r"\s*([\d.]+)", text)
    if not found:
        raise RuntimeError(f"no {pattern} in: {text}")
    return float(found[1])


def wait_until(ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not ready():
        if time.monotonic() > deadline:
            raise RuntimeError("a server did not start")
        time.sleep(0.1)


@contextlib.contextmanager
def pairs(bench: Bench) -> Iterator[tuple[int, Callable[[str], float]]]:
    """The pid of pairs.c, and a function that gives it a job."""
    with running([bench.program("pairs")], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 env=bench.private_libc()) as process:
        def ask(job: str) -> float:
            assert process.stdin and process.stdout
            print(job, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        await_line(process.stdout, "ready")
        yield process.pid, ask


@contextlib.contextmanager
def locker(bench: Bench) -> Iterator[Workload]:
    """A thread that does nothing but lock."""
    with pairs(bench) as (pid, ask):
        per_second = min(int(1e9 / ask("mutex 12 1 1 6400000 3")), 2**28)

        def run(tracer: Tracer, seconds: int) -> Sample:
            with tracer(pid):
                return Sample(1e9 / ask(f"mutex 12 1 1 {per_second * seconds} 1"), 0)
        yield run


@contextlib.contextmanager
def memcached(bench: Bench) -> Iterator[Workload]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    client = socket.socket()

    def ask(request: str) -> str:
        client.sendall(f"{request}\r\n".encode())
        reply = b""
        while not reply.endswith(b"END\r\n"):
            reply += client.recv(65536)
        return reply.decode()

    def served() -> float:
        stats = ask("stats")
        return number_after("cmd_get", stats) + number_after("cmd_set", stats)

    def measure(seconds: int) -> Sample:
        """memcaslap gives no percentiles, so a slow client of our own takes them."""
        before, start, delays = served(), time.monotonic(), []
        while (asked := time.monotonic()) < start + seconds:
            ask("get absent")
            delays.append(time.monotonic() - asked)
            time.sleep(0.002)
        return Sample((served() - before) / (time.monotonic() - start),
                      statistics.quantiles(delays, n=100)[98] * 1e6)

    with client, running(f"memcached -u root -l 127.0.0.1 -p {port} -U 0 -t 4 -m 256".split(),
                         env=bench.private_libc()) as server:
        def run(tracer: Tracer, seconds: int) -> Sample:
            with tracer(server.pid):
                return measure(seconds)

        wait_until(lambda: client.connect_ex(("127.0.0.1", port)) == 0)
        with running(f"memcaslap -s 127.0.0.1:{port} -T 1 -c 32 -X 100 -t 3600s".split(), **QUIET):
            yield run


@contextlib.contextmanager
def mariadb(bench: Bench) -> Iterator[Workload]:
    data = tempfile.mkdtemp(dir=bench.scratch)
    own = ["--no-defaults", "--user=root", f"--datadir={data}"]
    sysbench = ["sysbench", "oltp_read_write", f"--mysql-socket={data}/socket", "--mysql-user=root",
                "--mysql-db=test", "--tables=2", "--table-size=20000"]
    subprocess.run(["mariadb-install-db", *own], check=True, **QUIET)
    with running(["/usr/sbin/mariadbd", *own, f"--socket={data}/socket", "--skip-networking",
                  "--innodb-flush-log-at-trx-commit=0"], env=bench.private_libc(),
                 **QUIET) as server:
        def run(tracer: Tracer, seconds: int) -> Sample:
            with tracer(server.pid):
                out = subprocess.check_output([*sysbench, "--threads=8", "--percentile=99",
                                               f"--time={seconds}", "run"], text=True)
            return Sample(number_after(r"transactions:\s*\d+\s*\(", out),
                          number_after("99th percentile:", out) * 1000)

        wait_until(lambda: not subprocess.call([*sysbench, "prepare"], **QUIET))
        yield run


@contextlib.contextmanager
def rocksdb(bench: Bench) -> Iterator[Workload]:
    data = tempfile.mkdtemp(dir=bench.scratch)

    def run(tracer: Tracer, seconds: int) -> Sample:
        with running(["db_bench", "--benchmarks=readrandomwriterandom", "--num=200000",
                      "--threads=4", f"--duration={seconds}", "--histogram", f"--db={data}"],
                     stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            with tracer(process.pid):
                out = process.communicate()[0]
        return Sample(number_after("micros/op", out), number_after("P99:", out))
    yield run

"""The locks of C libraries and language runtimes, and JIT frames, on the real packages.

Each program in tests/programs/runtimes has one contended lock and an idle pool: see contend.h.
"""

import collections
import functools
import json
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import harness
from harness import functions, need, trace

SOURCES = harness.PROGRAMS / "runtimes"
PYTHON = "/usr/bin/python3"
# As on most machines. The target needs it too, since lockbpf looks under the target's root.
WITHOUT_DEBUG_INFO = ["unshare", "-m", "sh", "-c",
                      '[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug; exec "$@"',
                      "sh"]
DURATION = "500ms"


def build(source, *flags, **options):
    return harness.build(f"runtimes/{source}", "-fno-optimize-sibling-calls", *flags, **options)


def pkg_config(package):
    found = subprocess.run(["pkg-config", "--cflags", "--libs", package], capture_output=True,
                           text=True, check=False)
    if found.returncode:
        harness.skip(f"{package} is not installed")
    return found.stdout.split()


@functools.cache
def compiled(*command):
    """The directory in which COMMAND has been run."""
    need(command[0])
    directory = Path(tempfile.mkdtemp(dir=harness.BUILT))
    subprocess.run(command, cwd=directory, check=True)
    return directory


def attach(process, *options, duration=DURATION):
    return trace("-p", process.pid, "-d", duration, *options)


def attach_stripped(spawn, *command, options=()):
    """Starts COMMAND and traces it, with no system debug info in sight."""
    process = spawn(*WITHOUT_DEBUG_INFO, *command)
    done = subprocess.run([*WITHOUT_DEBUG_INFO, harness.LOCKBPF, "-f", "json", "-d", DURATION,
                           "-p", str(process.pid), *options], capture_output=True, text=True,
                          timeout=60, check=True)
    return json.loads(done.stdout)


def notes(result):
    return " ".join(result["notes"])


def rows_of(result, lock):
    return [row for row in result["contention"] if row["lock"] == lock["name"]]


def share(rows, side, function, frames=2):
    """The part of the waiting whose SIDE has FUNCTION among its first frames."""
    total = sum(row["wait_ns"] for row in rows)
    return sum(row["wait_ns"] for row in rows
               if any(function in (name or "") for name in functions(row[side])[:frames])) / total


def held_rows(result):
    """The first lock's, without the time that its waiters took to get a CPU."""
    return [row for row in rows_of(result, result["locks"][0]) if row["holder_site"] != "none"]


def threads_waiting(result, locks):
    """On average. An idle thread that is taken for a waiter adds nearly 1."""
    return sum(lock["wait_ns"] for lock in locks) / result["coverage"]["duration_ns"]


def assert_none_idles_unclassified(result):
    """A runtime has inner locks too, which are waited for whenever a holder is preempted."""
    assert threads_waiting(result, result["unclassified"]) < 0.5, result["unclassified"]


def assert_pool_is_nowhere(result):
    """The pool sleeps all the time. Retaking its mutex is contention, but takes moments."""
    assert_none_idles_unclassified(result)
    for lock in result["locks"][1:]:
        assert lock["wait_ns"] < result["locks"][0]["wait_ns"] / 2, lock


def assert_first(result, kind, name=None, waiter="wait_often", holder="hold_slowly", frames=2):
    first = result["locks"][0]
    rows = rows_of(result, first)
    assert (first["kind"], first["instances"]) == (kind, 1)
    assert name in (None, first["name"])
    assert share(rows, "waiter", waiter, frames) > 0.5
    assert share(held_rows(result), "holder", holder, frames) > 0.6
    assert [finding for finding in result["findings"] if finding["severity"] != "note"] == []
    assert_pool_is_nowhere(result)


LIBC_LOCKS = [("malloc", "malloc", "malloc arena"), ("stdio", "stdio", None),
              ("stdout", "stdio", "stdout"), ("loader", "loader", "dl_load_write_lock")]


@pytest.mark.parametrize("mode, kind, name", LIBC_LOCKS)
def test_glibc_with_debug_info(spawn, mode, kind, name):
    assert_first(attach(spawn(build("libc.c"), mode)), kind, name)


@pytest.mark.parametrize("mode, kind, name", LIBC_LOCKS)
def test_glibc_stripped(spawn, mode, kind, name):
    assert_first(attach_stripped(spawn, build("libc.c"), mode), kind, name)


@pytest.mark.parametrize("mode, kind, name", LIBC_LOCKS)
def test_glibc_static(spawn, mode, kind, name):
    program = build("libc.c", "-static")
    assert_first(attach(spawn(program, mode), "--overhead", 0), kind, name)


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["shared", "static"])
@pytest.mark.parametrize("kind", ["stdio", "mutex"])
def test_musl(spawn, kind, flags):
    need("musl-gcc")
    assert_first(attach(spawn(build("libc.c", *flags, compiler="musl-gcc"), kind)), kind)


def test_a_loader_lock_is_one_class_in_calls_and_waits(spawn):
    library = build("slow_library.c", "-shared", "-fPIC")
    program = build("libc.c", f'-DSLOW_LIBRARY="{library}"')
    result = attach_stripped(spawn, program, "dlopen", options=["--overhead", "100"])
    assert_first(result, "loader", "dl_load_lock", frames=1)
    assert result["locks"][0]["acquisitions"] > 0
    assert "cannot be checked" not in notes(result)


@pytest.mark.parametrize("mode, overhead, kind, name", [
    ("mutex", 5, "glib-mutex", "mutex"), ("bit", 5, "glib-mutex", "bits"),
    ("recursive", 5, "glib-mutex", None), ("recursive", 0, "glib-mutex", None),
    ("rwlock", 5, "glib-rwlock", None), ("rwlock", 0, "glib-rwlock", None)])
def test_glib(spawn, mode, overhead, kind, name):
    program = build("glib.c", *pkg_config("glib-2.0"))
    result = attach_stripped(spawn, program, mode, options=["--overhead", str(overhead)])
    assert_first(result, kind, name, frames=1)


@pytest.mark.parametrize("mode", ["write", "read"])
def test_absl_mutex_among_the_idle_waits_of_cxx(spawn, mode):
    """Each waiter sleeps on a futex of its own, so the name shows that the mutex was found."""
    program = build("abseil.cc", "-std=c++20", *pkg_config("absl_synchronization"))
    assert_first(attach_stripped(spawn, program, mode), "absl-mutex", "table_lock", frames=1)


@pytest.mark.parametrize("mode, kind, name", [
    ("lock", "omp-lock", "lock"), ("nest", "omp-lock", "nest"),
    ("critical", "omp-critical", "omp critical"),
    ("named", "omp-critical", "omp critical(totals)")])
def test_openmp(spawn, mode, kind, name):
    assert_first(attach_stripped(spawn, build("openmp.c", "-fopenmp"), mode), kind, name)


def rust_compilers():
    """The one on PATH and the distribution's: std's names differ between versions."""
    found = {shutil.which("rustc"), shutil.which("/usr/bin/rustc")} - {None}
    return sorted(found) or ["rustc"]


@pytest.mark.parametrize("mode, debug_info", [("mutex", 2), ("rwlock", 2), ("mutex", 0)])
@pytest.mark.parametrize("rustc", rust_compilers())
def test_rust(spawn, rustc, mode, debug_info):
    program = compiled(rustc, "-O", f"-Cdebuginfo={debug_info}", SOURCES / "rust.rs") / "rust"
    result = attach(spawn(program, mode), "--overhead", 0, duration="1s")
    assert_first(result, f"rust-{mode}", frames=1)
    assert share(held_rows(result), "holder", "hold_slowly", frames=1) >= 0.85
    assert "order" in notes(result) and f"rust-{mode}" in notes(result)


def python_classes(result):
    return [(lock["name"], lock["kind"]) for lock in result["locks"] if lock["wait_ns"]]


@pytest.mark.parametrize("overhead", ["5", "0"])
def test_the_gil_is_one_lock(spawn, overhead):
    # The GIL changes hands every 5 ms, and a share of fewer waits varies too much.
    result = attach_stripped(spawn, PYTHON, SOURCES / "python.py", "gil",
                             options=["--overhead", overhead, "-d", "2s"])
    assert python_classes(result)[0] == ("GIL", "python-gil")
    assert result["locks"][0]["instances"] == 1
    assert not [lock for lock in result["locks"] if "_PyRuntime" in lock["name"]]
    assert share(held_rows(result), "holder", "_PyEval_EvalFrameDefault", frames=8) > 0.4


@pytest.mark.parametrize("mode", ["lock", "rlock", "acquire"])
def test_python_lock_is_told_from_queues_events_and_joins(spawn, mode):
    result = attach_stripped(spawn, PYTHON, SOURCES / "python.py", mode, options=["-d", "1s"])
    # On a busy machine the ten threads wait longer for the GIL.
    first = next(lock for lock in result["locks"] if lock["kind"] != "python-gil")
    assert (first["name"], first["kind"]) == ("threading.Lock", "python-lock")
    assert 0.2 < threads_waiting(result, [first]) < 1.3
    assert_none_idles_unclassified(result)


@pytest.mark.parametrize("overhead", [5, 0])
def test_python_threads_that_hang_on_locks_are_not_taken_for_idle(spawn, overhead):
    result = attach(spawn(PYTHON, SOURCES / "python_hang.py"), "--overhead", overhead)
    assert python_classes(result) == [("threading.Lock", "python-lock")]
    assert result["locks"][0]["instances"] == 3
    assert sum(futex["instances"] for futex in result["unclassified"]) == 2


def test_nor_are_they_when_their_waits_are_seen_to_begin():
    events = harness.lockbpf("-f", "events", "--", PYTHON, SOURCES / "python_hang.py", "exit")
    cut_by_the_exit = re.findall(r" wait-end (python-lock|futex) \S+ \+interrupted", events.stdout)
    assert collections.Counter(cut_by_the_exit) == {"python-lock": 3, "futex": 2}


def java(*flags):
    need("java", "jcmd")
    classes = compiled("javac", "-d", ".", SOURCES / "Monitors.java")
    # With -Xbatch, waitOften has been compiled by the time that the program is ready. holdSlowly
    # would be some seconds later, and then be missing from the perf map.
    return ["java", "-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=exclude,Monitors::holdSlowly",
            "-XX:CompileCommand=dontinline,Monitors::waitOften", *flags, "-cp", classes, "Monitors"]


@pytest.fixture
def spawn_jit(spawn):
    """Like spawn, and removes the process's perf map afterwards."""
    maps = []

    def start(*command):
        process = spawn(*command)
        maps.append(Path(f"/tmp/perf-{process.pid}.map"))
        return process

    yield start
    for path in maps:
        path.unlink(missing_ok=True)


def write_perf_map(jvm):
    subprocess.run(["jcmd", str(jvm.pid), "Compiler.perfmap"], check=True, capture_output=True)


def test_java_monitor_shows_the_method_that_waits(spawn_jit):
    jvm = spawn_jit(*java("-XX:+PreserveFramePointer"))
    write_perf_map(jvm)
    for overhead in 5, 0:
        result = attach(jvm, "--overhead", overhead)
        assert_first(result, "java-monitor", waiter="Monitors.waitOften", holder="Interpreter",
                     frames=1)
        row = held_rows(result)[0]
        assert (row["waiter"][0]["type"], row["holder"][0]["type"]) == ("jit", "interpreted")
        assert "JavaCalls::call_helper" in functions(row["waiter"])
        assert "had no names" not in notes(result)
        assert "java.util.concurrent" in notes(result)


def test_a_perf_map_that_comes_late_names_later_waits(spawn_jit, spawn, tmp_path):
    jvm = spawn_jit(*java("-XX:+PreserveFramePointer"))
    recording = tmp_path / "late.lockbpf"
    tracer = spawn(harness.LOCKBPF, "-p", jvm.pid, "-d", 0, "--overhead", 0, "-f", "events", "-o",
                   recording, ready=False)
    assert any("wait java-monitor" in line for line in tracer.stdout)
    write_perf_map(jvm)
    assert any(line.startswith("\t") and "Monitors.waitOften" in line for line in tracer.stdout)
    tracer.terminate()
    tracer.communicate()
    result = harness.report(recording)
    assert result["locks"][0]["instances"] == 1
    assert "jcmd PID Compiler.perfmap" in notes(result)


def mono(*flags):
    need("mono")
    return ["mono", *flags,
            compiled("mcs", "-out:Monitors.exe", SOURCES / "Monitors.cs") / "Monitors.exe"]


@pytest.mark.parametrize("overhead", [5, 0])
def test_mono_monitor_shows_the_method_that_waits(spawn_jit, overhead):
    result = attach(spawn_jit(*mono("--jitmap")), "--overhead", overhead)
    assert_first(result, "mono-monitor", waiter="Monitors:WaitOften", holder="Monitors:HoldSlowly",
                 frames=1)
    assert rows_of(result, result["locks"][0])[0]["waiter"][0]["type"] == "jit"


def test_mono_monitor_is_known_without_any_names(spawn):
    result = attach(spawn(*mono()))
    # Every monitor is then waited for in the same wrapper, so the pool's may share its class.
    assert result["locks"][0]["kind"] == "mono-monitor"
    assert threads_waiting(result, result["locks"]) < 2.5
    assert_pool_is_nowhere(result)
    assert "--jitmap" in notes(result)


def test_node_is_idle_and_its_frames_have_names(spawn_jit, tmp_path):
    need("node")
    node = spawn_jit("node", "--perf-basic-prof", "--interpreted-frames-native-stack",
                     f"--logfile={tmp_path}/log", "--no-logfile-per-isolate", SOURCES / "node.js")
    recording = tmp_path / "node.lockbpf"
    result = attach(node, "--overhead", 100, "-o", recording)
    assert_none_idles_unclassified(result)
    assert threads_waiting(result, result["locks"]) < 1
    events = harness.lockbpf("report", "-f", "events", recording, status=(0, 3)).stdout
    assert any("idleOnAtomic  node.js:" in line for line in events.splitlines())


@pytest.mark.parametrize("link_flags", ["", "-s -w"], ids=["symbols", "stripped"])
def test_go_is_idle_and_the_report_says_what_it_cannot_see(spawn, link_flags):
    directory = compiled("go", "build", f"-ldflags={link_flags}", SOURCES / "goroutines.go")
    result = attach(spawn(directory / "goroutines"))
    assert result["locks"] == []
    assert_none_idles_unclassified(result)
    assert "park goroutines" in notes(result)


def test_mariadb_latches_under_sysbench(spawn, tmp_path):
    need("mariadbd", "mariadb-install-db", "sysbench")
    socket = tmp_path / "socket"
    settings = ["--no-defaults", f"--datadir={tmp_path}/data", "--user=root",
                "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
    subprocess.run(["mariadb-install-db", *settings], check=True, capture_output=True)
    server = spawn("mariadbd", *settings, "--skip-networking", f"--socket={socket}", ready=False,
                   stderr=subprocess.DEVNULL)
    while not socket.exists():
        assert server.poll() is None
        time.sleep(0.05)
    sysbench = ["sysbench", "oltp_read_write", f"--mysql-socket={socket}", "--mysql-user=root",
                "--mysql-db=test", "--table-size=5000"]
    subprocess.run([*sysbench, "prepare"], check=True, capture_output=True)
    load = spawn(*sysbench, "--threads=16", "--time=15", "run", ready=False)
    assert any("Threads started" in line for line in load.stdout)

    result = attach(server, "--overhead", 0, duration="2s")
    waits = collections.Counter()
    for lock in result["locks"] + result["unclassified"]:
        waits[lock["kind"]] += lock["contentions"]
    assert waits["innodb-latch"] > 10 * waits["futex"], waits
    latches = [lock["name"] for lock in result["locks"] if lock["kind"] == "innodb-latch"]
    assert any(row["holder_site"] == "release" and row["lock"] in latches
               for row in result["contention"])

"""Names in real traces: from DWARF, debug files, debuginfod, --debug-dir and perf maps."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import harness

SOURCE = "symbols/inlined.c"
CALLERS = ["count_hit", "look_up", "serve", "main"]


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def first_acquisition(*arguments, command=()):
    """Of the first process: the lock's name, and the frames as the columns of `-f events`."""
    dump = harness.lockbpf(*command, "-f", "events", *arguments).stdout
    pid = re.search(r" (\d+)/0 process-start", dump)[1]
    name, frames, _ = re.search(rf" {pid}/\d+ acquire .* name=(.*)\n((\t.*\n)+)", dump).groups()
    return name, [line.strip().split("  ") for line in frames.splitlines()]


def reported(recording, *debug_dirs):
    return first_acquisition(recording, *(f"--debug-dir={path}" for path in debug_dirs),
                             command=["report"])


def assert_named(acquisition):
    name, frames = acquisition
    assert name == "cache.lock"
    assert [frame[0] for frame in frames[:4]] == CALLERS
    assert frames[0][1:] == ["inlined.c:16", "(inlined)"]


def assert_unnamed(acquisition):
    name, frames = acquisition
    cache = re.search(r"(\w+) . cache$", run("nm", harness.build(SOURCE)), re.M)[1]
    assert name == f"server+{int(cache, 16) + 8:#x}"
    assert re.fullmatch(r"server\+0x\w+", frames[0][0])


@pytest.fixture(autouse=True)
def no_debuginfod(monkeypatch, tmp_path):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def debug_file(tmp_path):
    path = tmp_path / "kept apart" / "server.debug"
    path.parent.mkdir()
    run("objcopy", "--only-keep-debug", harness.build(SOURCE), path)
    return path


@pytest.fixture
def stripped(tmp_path, debug_file):
    path = tmp_path / "server"
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", harness.build(SOURCE), path)
    return path


@pytest.fixture
def recording(tmp_path, stripped):
    path = tmp_path / "stripped.rec"
    assert_unnamed(first_acquisition("-o", path, "--", stripped))
    stripped.unlink()
    return path


def test_a_stack_agrees_with_gdb_and_addr2line(spawn):
    harness.need("gdb", "addr2line")
    program = harness.build(SOURCE)
    pid = spawn(program, "deadlock").pid
    while Path(f"/proc/{pid}/syscall").read_text().split()[0] != "202":  # futex
        time.sleep(0.01)

    (finding,) = harness.trace("-p", pid, "-d", 2, status=3)["findings"]
    stack = finding["steps"][0]["wanted_at"]
    assert harness.functions(stack)[:4] == CALLERS
    assert [frame["type"] for frame in stack[:4]] == ["inlined", "inlined", "native", "native"]

    ours = [(frame["function"], f"{frame['file']}:{frame['line']}") for frame in stack[:4]]
    backtrace = run("gdb", "-nx", "-batch", "-p", str(pid), "-ex", "bt")
    assert re.findall(r"(\w+) \(.*\) at (.*)", backtrace)[-4:] == ours
    calls = [hex(frame["offset"] - 1) for frame in stack[2:4]]
    words = run("addr2line", "-fie", program, *calls).splitlines()
    assert list(zip(words[::2], words[1::2])) == ours


def test_cxx_names():
    name, frames = first_acquisition("--", harness.build("symbols/inlined.cc"))
    functions = [frame[0] for frame in frames]
    assert name == "db::table.mutex"
    start = functions.index("db::Table<int>::insert")
    assert functions[start + 1:start + 5] == [
        "db::(anonymous namespace)::Writer::write", "db::commit()::{lambda}::operator()",
        "db::commit", "main"]


def test_rust_names(tmp_path):
    harness.need("rustc")
    run("rustc", "-O", "-g", harness.PROGRAMS / "symbols/inlined.rs", "-o", tmp_path / "program")
    dump = harness.lockbpf("-f", "events", "--", tmp_path / "program").stdout
    assert re.search(r"name=inlined::store::LOCK\n"
                     r"\t<?inlined::store::Table>?::insert  inlined.rs:17  \(inlined\)\n"
                     r"\tinlined::store::commit  inlined.rs:24\n", dump), dump


def test_a_debuglink_is_followed(stripped, debug_file):
    shutil.copy(debug_file, stripped.parent)
    assert_named(first_acquisition("--", stripped))


def test_libc_s_debug_file_is_found_by_build_id():
    _, frames = first_acquisition("--", harness.build(SOURCE))
    if frames[4][0].startswith("libc.so.6+"):
        harness.skip("libc6-dbg is not installed")
    assert [frame[0] for frame in frames[4:6]] == ["__libc_start_call_main", "__libc_start_main"]
    assert frames[5][1].startswith("libc-start.c:")


def test_a_fifo_for_a_debug_file_is_passed_over(stripped):
    os.mkfifo(stripped.parent / "server.debug")
    assert_unnamed(first_acquisition("--", stripped))


def test_debug_dir_takes_files_of_any_name(recording, debug_file, tmp_path):
    empty, builds = tmp_path / "empty", tmp_path / "builds"
    empty.mkdir()
    (builds / "v1").mkdir(parents=True)
    os.mkfifo(builds / "pipe")
    shutil.copy(harness.build(SOURCE, "-O1"), builds / "server")
    run("strip", harness.build(SOURCE), "-o", builds / "stripped")
    assert_unnamed(reported(recording, empty, builds))

    shutil.copy(harness.build(SOURCE), builds / "v1" / "renamed")
    assert_named(reported(recording, empty, builds))
    assert_named(reported(recording, debug_file.parent))


def test_debug_dir_gives_the_stacks_of_an_unstripped_trace(recording, debug_file, tmp_path):
    build_id = re.search(r"Build ID: (..)(.*)", run("readelf", "-n", harness.build(SOURCE)))
    link = tmp_path / "tree" / ".build-id" / build_id[1] / f"{build_id[2]}.debug"
    link.parent.mkdir(parents=True)
    link.symlink_to(debug_file)
    assert reported(recording, tmp_path / "tree") == first_acquisition("--", harness.build(SOURCE))


@pytest.fixture
def debuginfod(spawn, debug_file):
    """Serves the debug file over debuginfod's protocol, which is a GET of one path."""
    harness.need("debuginfod-find")
    build_id = re.search(r"Build ID: (.*)", run("readelf", "-n", harness.build(SOURCE)))[1]
    served = debug_file.parent / "buildid" / build_id / "debuginfo"
    served.parent.mkdir(parents=True)
    shutil.copy(debug_file, served)
    # debuginfod itself listens on every interface.
    server = spawn(sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1", "-d",
                   debug_file.parent, 0, ready=False, stderr=subprocess.DEVNULL)
    return re.search(r"http://[\d.:]+", server.stdout.readline())[0]


def test_debuginfod_names_a_live_trace(stripped, debuginfod, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", debuginfod)
    assert_named(first_acquisition("--", stripped))


def test_debuginfod_names_a_recording(recording, debuginfod, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", debuginfod)
    assert_named(reported(recording))


def test_a_silent_debuginfod_server_is_given_up_on(stripped, monkeypatch):
    harness.need("debuginfod-find")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert_unnamed(first_acquisition("--", stripped))


@pytest.mark.parametrize("install, caller", [
    ("cp map", "void Bank.pay(int)"), ('ln -s "$0/map"', "0x10000006"), ("mkfifo", "0x10000006")])
def test_generated_code_is_named_by_a_regular_perf_map(install, caller, tmp_path):
    (tmp_path / "map").write_text("10000000 8 void Bank.pay(int)\n")
    script = f'cd "$0"; echo $$ > pid; {install} /tmp/perf-$$.map; exec "$1"'
    try:
        name, frames = first_acquisition("--", "sh", "-c", script, tmp_path,
                                         harness.build("symbols/generated.c"))
    finally:
        os.unlink(f"/tmp/perf-{int((tmp_path / 'pid').read_text())}.map")
    assert name == "monitor"
    assert [frame[0] for frame in frames[:3]] == ["enter", caller, "main"]

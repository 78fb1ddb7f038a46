"""Targets as they really are: each kind is attached to, and must give the same right answer."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from growing import so_far
from harness import BUILT, LOCKBPF, build, functions, lock_named, lockbpf, most_blamed, need, skip
from terminal import eventually

ROUNDS = 10
CAPABILITIES = "bpf,perfmon,sys_ptrace,dac_read_search,checkpoint_restore,ipc_lock,sys_nice"


class Tracer:
    """A lockbpf that is tracing by the time that it has been made."""

    def __init__(self, spawn, *arguments, prefix=(), records=False):
        if records:
            self.recording = Path(tempfile.mkdtemp(dir=BUILT)) / "recording"
            arguments += ("-o", self.recording)
        self.process = spawn(*prefix, LOCKBPF, "-v", "-f", "json", "-d", 0, *arguments, ready=False,
                             stderr=subprocess.PIPE)
        assert "tracing" in (line := self.process.stderr.readline()), line

    def result(self):
        out, errors = self.process.communicate(timeout=60)
        assert self.process.returncode == 0, errors + out
        result = json.loads(out)
        assert result["coverage"]["complete"] and result["coverage"]["lost_events"] == 0
        assert result["findings"] == []
        return result


def cue(target):
    target.stdin.write("\n")
    target.stdin.flush()


def cue_once_probed(tracer, target, pid=None):
    """New code is probed a moment after it appears. It has a pulse, for the trace to show when."""
    assert target.stdout.readline() == "ready\n"
    pulse = rf" {pid() if pid else target.pid}/\d+ acquire .* name=pulse"
    cue(target)
    assert target.stdout.readline() == "ready\n"
    eventually(lambda: re.search(pulse, so_far(tracer.recording)))
    cue(target)


def has_perf_links(pid):
    return not subprocess.run(["grep", "-rqs", "link_type:.perf", f"/proc/{pid}/fdinfo"],
                              check=False).returncode


def child_of(pid):
    return int(subprocess.check_output(["pgrep", "-P", str(pid)]))


def play(spawn, target, pid=None, **options):
    tracer = Tracer(spawn, "-p", pid or target.pid, **options)
    cue(target)
    return tracer.result()


def assert_blamed(result, name="the_lock", probed=True):
    lock = result["locks"][0]
    row = most_blamed(result)
    assert lock["name"] == name if name else lock["name"]
    assert lock["kind"] == "mutex"
    assert lock["acquisitions"] == (2 * ROUNDS if probed else 0)
    assert row["holder_site"] == ("acquire" if probed else "release")
    assert functions(row["holder"])[0] == "slow_holder"
    assert functions(row["waiter"])[0] in ("waiter", "shared_waiter")
    assert row["holder"][0]["file"].endswith("targets.c") and row["holder"][0]["line"]
    assert len(row["holder"]) > 2


@pytest.mark.parametrize("flags, compiler", [
    ((), None), (("-no-pie",), None), (("-static",), None), (("-static-pie",), None),
    ((), "musl-gcc"), (("-static",), "musl-gcc"), (("-fsanitize=thread",), "clang"),
], ids=["pie", "no-pie", "static", "static-pie", "musl", "musl-static", "tsan"])
def test_ways_of_linking(spawn, flags, compiler):
    need(compiler or "gcc")
    target = spawn(build("targets.c", *flags, compiler=compiler), "contend")
    result = play(spawn, target)
    if compiler == "clang":  # its wrappers are not probed, so that no call counts twice
        assert result["locks"][0]["acquisitions"] == 2 * ROUNDS
    else:
        assert_blamed(result)


def test_glibc_with_a_separate_libpthread(spawn):
    prefix = Path(LOCKBPF).parent / "glibc-2.28"
    root = prefix / "x86_64-conda-linux-gnu" / "sysroot"
    if not root.exists():
        need("micromamba")
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge",
                        "sysroot_linux-64=2.28"], check=True)
    libraries = root / "lib64"
    program = build("targets.c", f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64",
                    f"-Wl,-rpath,{libraries},-dynamic-linker,{libraries}/ld-linux-x86-64.so.2",
                    "-ldl")
    target = spawn(program, "contend")
    assert "libpthread-2.28.so" in Path(f"/proc/{target.pid}/maps").read_text()
    assert_blamed(play(spawn, target))


def test_a_path_with_spaces(spawn, tmp_path):
    program = tmp_path / "my app (deleted)" / "the server"
    program.parent.mkdir()
    shutil.copy(build("targets.c"), program)
    assert_blamed(play(spawn, spawn(program, "contend")))


def test_a_deleted_program_with_an_upgraded_libc(spawn, tmp_path):
    program, libc = shutil.copy(build("targets.c"), tmp_path), tmp_path / "libc.so.6"
    shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", libc)
    target = spawn(program, "contend", env={"LD_LIBRARY_PATH": str(tmp_path)})
    os.unlink(program)
    libc.unlink()
    shutil.copy("/lib/x86_64-linux-gnu/libm.so.6", libc)
    assert_blamed(play(spawn, target))


def test_other_mount_and_pid_namespaces(spawn, tmp_path):
    script = (f"mount -t tmpfs none {tmp_path} && cp {build('targets.c')} {tmp_path}/only-here && "
              f"exec {tmp_path}/only-here contend")
    target = spawn("unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script)
    pid = child_of(target.pid)
    result = play(spawn, target, pid)
    assert_blamed(result)
    assert result["locks"][0]["pid"] == pid


def test_lockbpf_inside_a_container(spawn):
    target = spawn("unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c",
                   f"{build('targets.c')} contend; sleep 60")
    inside = ["nsenter", "--pid", "--mount", "--target", child_of(target.pid)]
    result = play(spawn, target, 2, prefix=inside)
    assert_blamed(result)
    assert result["locks"][0]["pid"] == 2


def test_capabilities_instead_of_root(spawn):
    need("setpriv")
    granted = ",".join("+" + name for name in CAPABILITIES.split(","))
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
              f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    assert_blamed(play(spawn, spawn(build("targets.c"), "contend"), prefix=nobody))


@pytest.mark.parametrize("scenario, flags", [("exec", ()), ("exec", ("-no-pie", "-static")),
                                             ("thread-exec", ())])
def test_exec_after_attach(spawn, scenario, flags):
    target = spawn(build("targets.c"), scenario, build("targets.c", *flags))
    tracer = Tracer(spawn, "-p", target.pid, records=True)
    cue(target)
    cue_once_probed(tracer, target)
    assert_blamed(tracer.result())


def test_fork_after_attach(spawn):
    target = spawn(build("targets.c"), "fork")
    tracer = Tracer(spawn, "-p", target.pid, records=True)
    cue(target)
    cue_once_probed(tracer, target, lambda: child_of(target.pid))
    result = tracer.result()
    assert_blamed(result)
    assert result["locks"][0]["pid"] != target.pid


def test_a_leader_that_exits_after_attach(spawn):
    target = spawn(build("targets.c"), "leader-exits")
    tracer = Tracer(spawn, "-p", target.pid, records=True)
    cue(target)
    eventually(lambda: has_perf_links(tracer.process.pid))  # so the leader's probes are off
    cue_once_probed(tracer, target)
    assert_blamed(tracer.result())


def test_a_leader_that_exited_before_attach(spawn):
    target = spawn(build("targets.c"), "leader-exited")
    eventually(lambda: Path(f"/proc/{target.pid}/stat").read_text().split()[2] == "Z")
    cue(target)  # past its pulse: the first probes are set by the time that lockbpf is tracing
    assert_blamed(play(spawn, target))


def test_a_library_loaded_where_another_was(spawn):
    first, second = (build("targets.c", "-shared", "-fPIC", f"-DPLUGIN={name}",
                           f"-DPLUGIN_LOCK={name}_lock") for name in ("first", "second"))
    target = spawn(build("targets.c"), "plugins", f"{first}:{second}")
    locks = {lock["name"]: lock for lock in play(spawn, target)["locks"]}
    assert locks["first_lock"]["acquisitions"] == locks["second_lock"]["acquisitions"] == ROUNDS


def test_a_mutex_shared_between_two_processes(spawn, tmp_path):
    memory = tmp_path / "shared"
    memory.write_bytes(bytes(4096))
    holder, waiter = (spawn(build("targets.c"), role, memory)
                      for role in ("shared-holder", "shared-waiter"))
    tracer = Tracer(spawn, "-p", f"{holder.pid},{waiter.pid}", "--overhead", 100)
    cue(waiter)
    cue(holder)
    result = tracer.result()
    assert_blamed(result, name=None)
    assert {each["pid"] for each in result["coverage"]["processes"]} == {holder.pid, waiter.pid}


def test_thousands_of_threads(spawn):
    target = spawn(build("targets.c"), "crowd", 3000)
    tracer = Tracer(spawn, "-p", target.pid, "--overhead", 100)
    cue(target)
    result = tracer.result()
    assert result["coverage"]["threads"] == 3001
    assert lock_named(result, "the_lock")["acquisitions"] == 3000


@pytest.fixture
def cgroup():
    roots = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()
             if line.split()[2] == "cgroup2"]
    if not roots or not os.access(roots[0], os.W_OK):
        skip("there is no writable cgroup2 file system")
    path = Path(roots[0]) / f"lockbpf-test-{os.getpid()}"
    (path / "below").mkdir(parents=True)
    yield path
    for directory in (path / "below", path):
        with contextlib.suppress(OSError):
            directory.rmdir()


def test_a_cgroup_with_processes_that_come_and_go(cgroup, spawn):
    def start(directory):
        return spawn("sh", "-c", f"echo $$ > {directory}/cgroup.procs; echo ready; "
                     f"exec {build('targets.c')} pulse")

    early, outside = start(cgroup), spawn(build("targets.c"), "contend")
    tracer = Tracer(spawn, "--cgroup", cgroup, records=True)
    late = start(cgroup / "below")
    cue(outside)
    for target in (early, late):
        cue_once_probed(tracer, target)
        target.wait()
    tracer.process.send_signal(signal.SIGINT)
    locks = [lock for lock in tracer.result()["locks"] if lock["name"] == "the_lock"]
    assert {lock["pid"]: lock["acquisitions"] for lock in locks} == \
        {early.pid: 2 * ROUNDS, late.pid: 2 * ROUNDS}


def test_doctor_passes_a_good_target_and_names_what_it_lacks(spawn):
    out = lockbpf("doctor", "-p", spawn(build("targets.c", "-s"), "contend").pid).stdout
    lines = [line.split(None, 2) for line in out.splitlines() if line]
    assert {"BTF", "BPF", "waits", "rings", "probes"} <= {what for verdict, what, _ in lines
                                                          if verdict == "ok"}
    assert any(verdict == "limited" and "targets has only exported symbols" in sentence
               for verdict, _, sentence in lines)


def test_doctor_fails_without_privilege_and_gives_the_remedy():
    need("setpriv")
    done = subprocess.run(["setpriv", "--bounding-set=-all", "--inh-caps=-all", LOCKBPF, "doctor"],
                          capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "FAILED   privilege" in done.stdout and "sudo" in done.stdout

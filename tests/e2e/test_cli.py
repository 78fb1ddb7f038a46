"""The command line: usage, bad input, how a trace ends, and the output file."""

import json
import os
import re
import resource
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

import harness
from harness import LOCKBPF, ROOT, build, lock_named, lockbpf, report
from terminal import eventually, on_terminal

NOBODY = 65534
AS_SUDO = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


@pytest.fixture(scope="module")
def screens():
    return build("screens.c")


@pytest.fixture(scope="module")
def recording(screens, tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "slow.lockbpf"
    lockbpf("-o", path, "--", screens, "slow")
    return path


def refused(*arguments, saying, status=1, **options):
    done = lockbpf(*arguments, status=status, **options)
    assert done.stdout == ""
    assert re.fullmatch(r"lockbpf: .+\n", done.stderr), done.stderr
    assert re.search(saying, done.stderr), done.stderr


def start_tracing(spawn, path, *arguments):
    tracer = spawn(LOCKBPF, "-f", "json", "-d", "0", "-o", path, *arguments, ready=False,
                   stderr=subprocess.PIPE)
    eventually(path.exists)
    return tracer


def run_as_nobody(*arguments, **options):
    """Through a copy, since the checkout may be closed to other users."""
    copy = shutil.copy(LOCKBPF, harness.BUILT / "lockbpf")
    return subprocess.run([copy, *map(str, arguments)], user=NOBODY, group=NOBODY, extra_groups=[],
                          capture_output=True, text=True, check=False, **options)


def test_wrong_usage_exits_with_2():
    refused(status=2, saying="nothing to trace")
    refused("-p", "1", "-d", "soon", status=2, saying="--duration takes a time")
    refused("diff", "a", "b", "-f", "dot", status=2, saying="text or json")
    refused("completion", "csh", status=2, saying="bash zsh fish")
    refused("top", "-p", "1", status=2, saying="needs a terminal")
    refused("\x1b[2J\n", status=2, saying=r"\\x1b\[2J\\x0a")


def test_version():
    assert re.fullmatch(r"lockbpf \d+\.\d+\.\d+\n", lockbpf("--version").stdout)


def test_help_of_a_command_has_only_its_options():
    text = lockbpf("diff", "--help").stdout
    assert "--fail-on" in text and "--overhead" not in text
    assert text == lockbpf("help", "diff").stdout


def test_man_page_has_every_command_option_and_format():
    sections = dict(re.findall(r"^(\w+):\n((?:  .*\n)+)", lockbpf("--help").stdout, re.M))
    source = (ROOT / "docs" / "lockbpf.1").read_text()
    plain = re.sub(r"\\f[BIR]", "", source).replace("\\-", "-")
    manual = dict(re.findall(r"^\.SH ([A-Z ]+)\n(.*?)(?=^\.SH)", plain, re.M | re.S))

    def entries(section):
        return set(re.findall(r"^\.TP\n(?:\.B )?(.*)", manual[section], re.M))

    assert entries("COMMANDS") == set(re.findall(r"^  lockbpf ([a-z]+)", sections["Usage"], re.M))
    assert entries("FORMATS") == set(re.findall(r"^  (\w+)", sections["Formats"], re.M))
    assert entries("OPTIONS") == set(re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+(?: \S+)?)",
                                                "".join(sections.values()), re.M))


def test_man_page_renders_cleanly():
    harness.need("groff")
    done = subprocess.run(["groff", "-man", "-ww", "-z", ROOT / "docs" / "lockbpf.1"],
                          capture_output=True, text=True, check=True)
    assert done.stderr == ""


ASK_SHELL = {
    "bash": 'source "$1"; read -ra COMP_WORDS <<< "$2"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); '
            '_lockbpf; echo "${COMPREPLY[@]}"',
    "fish": "source $argv[2]; complete -C $argv[3]",
    # zsh completes only in its line editor, so this types at one.
    "zsh": r'''zmodload zsh/zpty; zpty z zsh -f
        zpty -w z "autoload compinit; compinit -uD; source $1; bindkey '^T' kill-whole-line"
        zpty -w z "report() { print -r -- \"<\"\"<\$BUFFER>\"\">\" }; zle -N report"
        zpty -w z "bindkey '^O' report"; zpty -wn z "$2"$'\t\x0f'
        zpty -r z out '*<<*>>*'; print -r -- ${${out##*<<}%%>>*}''',
}


@pytest.mark.parametrize("shell", ASK_SHELL)
def test_completion(shell, tmp_path):
    harness.need(shell)
    script = tmp_path / "script"
    script.write_text(lockbpf("completion", shell).stdout)

    def offers(line):
        done = subprocess.run([shell, "-c", ASK_SHELL[shell], shell, script, line], cwd=tmp_path,
                              env={**os.environ, "HOME": str(tmp_path), "TERM": "xterm"}, text=True,
                              capture_output=True, check=True, timeout=30)
        return done.stdout.replace("=", "").split()

    assert "report" in offers("lockbpf rep")
    assert "--overhead" in offers("lockbpf --overh")
    assert "--overhead" not in offers("lockbpf report --overh")
    assert "events" in offers("lockbpf report -f ev")
    assert "script" in offers("lockbpf diff scr")


def test_targets_that_cannot_be_traced(spawn, screens):
    no_pid = int(Path("/proc/sys/kernel/pid_max").read_text())
    refused("-p", no_pid, saying=str(no_pid))
    target = spawn(screens, "stalled", "attached")
    tid = max(set(map(int, os.listdir(f"/proc/{target.pid}/task"))) - {target.pid})
    refused("-p", tid, saying=f"thread.*-p {target.pid}")
    refused("--", "no-such-command", saying="no-such-command")
    refused("--", ROOT / "LICENSE", saying="LICENSE")
    refused("--cgroup", ROOT, saying="cgroup")


def test_kernel_thread():
    if Path("/proc/2/comm").read_text() != "kthreadd\n":
        harness.skip("kernel threads are outside this PID namespace")
    refused("-p", 2, saying="kernel thread")


def test_32_bit_target(spawn):
    program = build("pause32.c", "-m32", "-nostdlib", "-static")
    try:
        target = spawn(program)
    except OSError:
        harness.skip("this kernel runs no 32-bit program")
    refused("-p", target.pid, saying="32-bit")


def test_no_privilege(spawn, screens):
    target = spawn(screens, "idle", "attached", user=NOBODY)
    done = run_as_nobody("-p", target.pid)
    assert done.returncode == 1
    assert re.fullmatch(r"lockbpf: .*sudo.*\n", done.stderr), done.stderr


def test_no_btf():
    hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    done = subprocess.run(["unshare", "--mount", "sh", "-c", hide, "sh", LOCKBPF, "--", "true"],
                          capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"lockbpf: .*BTF.*\n", done.stderr), done.stderr


def test_files_that_are_not_recordings(tmp_path):
    (tmp_path / "empty").touch()
    refused("report", ROOT / "LICENSE", saying="not a .*recording")
    refused("report", tmp_path / "empty", saying="empty")
    refused("report", tmp_path / "missing", saying="No such file")
    refused("report", tmp_path, saying="directory")
    refused("diff", ROOT / "LICENSE", ROOT / "LICENSE", saying="not a .*recording")


def test_unwritable_output_stops_the_command_from_running(tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("precious")
    (tmp_path / "link").symlink_to(victim)
    for path, cause in [("missing/out", "No such file"), (".", "directory"), ("link", "link")]:
        refused("-o", tmp_path / path, "--", "touch", tmp_path / "ran", saying=cause)
    assert victim.read_text() == "precious"
    assert sorted(os.listdir(tmp_path)) == ["link", "victim"]


def test_failed_start_leaves_the_output_as_it_was(tmp_path):
    path = tmp_path / "out"
    path.write_text("precious")
    refused("-o", path, "--", "no-such-command", saying="no-such-command")
    assert path.read_text() == "precious"
    assert os.listdir(tmp_path) == ["out"]


def test_full_output_still_gives_the_report(screens):
    done = lockbpf("-o", "/dev/full", "--", screens, "slow", status=1)
    assert re.fullmatch(r"lockbpf: cannot write /dev/full: No space left.*\n", done.stderr)
    assert done.stdout.startswith("screens")


def test_output_that_fills_up_midway(screens, tmp_path):
    done = lockbpf("-f", "json", "-o", tmp_path / "out", "--", screens, "flat-out", status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    assert re.fullmatch(r"lockbpf: cannot write .*File too large.*\n", done.stderr)
    assert lock_named(json.loads(done.stdout), "front_lock")["acquisitions"] > 0


def test_full_standard_output(recording):
    for arguments in [("report", recording), ("report", "-f", "events", recording), ("--help",)]:
        with open("/dev/full", "wb") as full:
            done = subprocess.run([LOCKBPF, *arguments], stdout=full, stderr=subprocess.PIPE,
                                  text=True, check=False)
        assert done.returncode == 1
        assert done.stderr == "lockbpf: cannot write to standard output: No space left on device\n"


def test_reader_that_goes_away_ends_the_trace_quietly(spawn, screens, tmp_path):
    target = spawn(screens, "slow", "attached")
    tracer = start_tracing(spawn, tmp_path / "out", "-p", target.pid, "-f", "events")
    tracer.stdout.close()
    assert (tracer.wait(), tracer.stderr.read()) == (-signal.SIGPIPE, "")
    assert report(tmp_path / "out")["coverage"]["complete"]


def test_sudo_user_owns_the_recording_and_runs_the_command(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    path.chmod(0o666)
    os.link(path, tmp_path / "other-name")
    done = lockbpf("-o", path, "--", "sh", "-c", "id -u; id -G; cat; echo err >&2", env=AS_SUDO,
                   input="in\n", cwd="/")
    assert done.stdout.startswith(f"{NOBODY}\n{NOBODY}\nin\n")
    assert done.stderr == "err\n"
    status = path.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o600, NOBODY, NOBODY)
    assert (tmp_path / "other-name").read_text() == "old"


def test_command_inherits_no_ignored_signal_or_descriptor(tmp_path):
    script = "grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd"
    untraced = subprocess.check_output(["sh", "-c", script], text=True)
    # A script's background job ignores SIGINT, but a traced one must answer to it.
    traced = lockbpf("-f", "mono", "-o", tmp_path / "out", "--", "sh", "-c", script,
                     preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)).stderr
    # The high signals are left out: two of them are glibc's own, and threads change them.
    assert re.sub(r"\t\w{9}", "", traced) == re.sub(r"\t\w{9}", "", untraced)


@pytest.mark.parametrize("name", ["text", "json", "events"])
def test_live_report_is_the_recordings(name, screens, tmp_path):
    live = lockbpf("-f", name, "-o", tmp_path / "out", "--", screens, "chain").stdout
    with open(tmp_path / "out", "rb") as file:
        assert run_as_nobody("report", "-f", name, "-", stdin=file).stdout == live


def test_status_of_the_command_is_passed_on():
    lockbpf("--", "sh", "-c", "exit 7", status=7)
    lockbpf("--", "sh", "-c", "kill -USR1 $$", status=128 + signal.SIGUSR1)


def test_fail_on(tmp_path):
    path = tmp_path / "out"
    lockbpf("-o", path, "--fail-on", "warning", "--", "sh", "-c",
            f"{build('rules.c')} both-orders; exit 7", status=3)
    lockbpf("report", path, status=0)
    lockbpf("report", path, "--fail-on", "warning", status=3)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_ends_in_a_whole_report_and_file(stop, spawn, screens, tmp_path):
    target = spawn(screens, "slow", "attached")
    tracer = start_tracing(spawn, tmp_path / "out", "-p", target.pid)
    tracer.send_signal(stop)
    result = json.load(tracer.stdout)
    assert tracer.wait() == 0
    assert result["coverage"]["complete"] and result == report(tmp_path / "out")
    assert target.poll() is None


def test_exit_of_the_target_ends_the_trace(spawn, screens, tmp_path):
    target = spawn(screens, "slow", "attached")
    tracer = start_tracing(spawn, tmp_path / "out", "-p", target.pid)
    target.stdin.close()
    assert json.load(tracer.stdout)["coverage"]["complete"]
    assert tracer.wait() == 0


def test_signal_is_passed_to_a_launched_command(spawn):
    tracer = spawn(LOCKBPF, "--", "sh", "-c", "trap 'echo got HUP; exit' HUP; echo ready; read x")
    tracer.send_signal(signal.SIGHUP)
    assert tracer.stdout.read().startswith("got HUP\n")
    assert tracer.wait() == 0


def test_duration_ends_a_launched_command_even_a_stopped_one():
    done = lockbpf("-d", "500ms", "--", "sh", "-c", "echo $$; kill -STOP $$")
    assert done.stderr == ""
    assert not Path("/proc", done.stdout.split()[0]).exists()


def test_max_size_ends_the_trace_but_not_the_command(screens, tmp_path):
    path = tmp_path / "out"
    done = lockbpf("-f", "json", "-o", path, "--max-size", "16K", "--", "sh", "-c",
                   f"{screens} flat-out; {screens} flat-out; sleep 1; exit 7", status=7)
    assert "--max-size" in done.stderr
    assert 8 * 1024 < path.stat().st_size <= 16 * 1024
    assert report(path)["coverage"]["complete"] and report(path) == json.loads(done.stdout)


def test_max_size_reached_after_the_exit_is_said_too(screens, tmp_path):
    done = lockbpf("-o", tmp_path / "out", "--max-size", "1K", "--", screens, "quiet")
    assert "--max-size" in done.stderr and "The trace ended early" in done.stdout


def test_recording_is_readable_while_it_grows_and_after_kill_9(spawn, screens, tmp_path):
    target = spawn(screens, "slow", "attached")
    path = tmp_path / "out"
    tracer = start_tracing(spawn, path, "-p", target.pid)
    eventually(lambda: "front_lock" in lockbpf("report", path, status=None).stdout)
    tracer.kill()
    assert not report(path)["coverage"]["complete"]


def test_launched_deadlock_is_announced_reported_and_ended(screens):
    done = lockbpf("--", screens, "deadlock", status=3)
    assert re.fullmatch(r"lockbpf: deadlock: \w+_lock -> .*; ending the command\n", done.stderr)
    assert "ERROR  deadlock:" in done.stdout
    assert not Path("/proc", re.search(r"pid (\d+)", done.stdout)[1]).exists()


def test_attached_deadlock_is_announced_while_tracing(spawn, screens, tmp_path):
    target = spawn(screens, "deadlock", "attached")
    tracer = start_tracing(spawn, tmp_path / "out", "-p", target.pid)
    assert tracer.stderr.readline().startswith("lockbpf: deadlock:")
    tracer.terminate()
    assert json.load(tracer.stdout)["findings"][0]["kind"] == "deadlock"
    assert tracer.wait() == 3
    assert target.poll() is None


def test_progress_line_and_ctrl_c_on_a_terminal(spawn, screens):
    target = spawn(screens, "slow", "attached")
    status, text = on_terminal("-p", target.pid, "-d", "1m", interrupt_at="of 60.0 s", NO_COLOR="1")
    assert status == 0
    assert text.startswith("\r\x1b[Ktracing: ")
    assert text.split("\r\x1b[K")[-1].startswith(f"screens (pid {target.pid})")


def test_binary_format_is_not_written_to_a_terminal(recording):
    status, text = on_terminal("report", recording, "-f", "pprof")
    assert status == 2
    assert re.fullmatch(r"lockbpf: -f pprof is binary.*\n", text)

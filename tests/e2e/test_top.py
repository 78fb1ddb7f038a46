"""lockbpf top, through tmux."""

import re
import subprocess
import tempfile

import pytest

import harness
from harness import LOCKBPF, ROOT, build, report
from terminal import eventually


class Tmux:
    """A tmux server of its own, with one window."""

    def __init__(self):
        # A server outlives kill-server by a moment, and would take the next one's first client.
        socket = tempfile.mkdtemp(dir=harness.BUILT) + "/tmux"
        self.prefix = ["tmux", "-S", socket, "-f", "/dev/null", "-u"]

    def __call__(self, *arguments):
        return subprocess.check_output([*self.prefix, *map(str, arguments)], text=True)

    def top(self, arguments, environment="NO_COLOR="):
        self("new-session", "-d", "-x", 100, "-y", 30, "sh", "-c",
             f'echo before; modes=$(stty -g); {environment} "{LOCKBPF}" top {arguments}; '
             'echo "status $?"; [ "$modes" = "$(stty -g)" ] && echo restored; read x')

    def screen(self, *options):
        return self("capture-pane", "-p", *options)

    def shows(self, pattern):
        return eventually(lambda: re.search(pattern, self.screen(), re.M), self.screen)

    def press(self, *keys, until):
        self("send-keys", *keys)
        return self.shows(until)


@pytest.fixture
def tmux():
    harness.need("tmux")
    server = Tmux()
    yield server
    server("kill-server")


def test_browsing_the_shop(tmux, spawn, tmp_path):
    shop = spawn(build(ROOT / "docs" / "example" / "shop.c"), 120, ready=False)
    tmux.top(f"-p {shop.pid} --overhead 100 -o {tmp_path}/out")
    tmux.shows(r"^LOCK .*\ncache\.lock +[\d.]+ m?s .* cache_refill$")
    tmux.shows(r"^ERROR  possible deadlock: ")
    assert "\x1b[31m" in tmux.screen("-e")

    tmux.press("Enter", until=r"caused by\n  cache_refill  shop\.c:\d+[\s\S]*these waited")
    tmux.press("v", until=r"^  start_thread|^  libc\.so")
    tmux.press("v", "f", until=r"auditor-1 +holds +audit_lock")
    tmux.press("f", *"sssss", until=r"^LOCK .*\naccounts_lock .*\naudit[\s\S]*: name")
    tmux.press("Down", "Enter", until=r"^audit_lock \(mutex\)")
    tmux.press("/", "CACHq", until="No lock matches")
    tmux.press("BSpace", "Enter", until=r"^LOCK .*\ncache\.lock .*\n\n[\s\S]*filter: CACH$")
    tmux.press("Escape", until="^accounts_lock")

    tmux("resize-window", "-x", 32, "-y", 9)
    tmux.shows(r"^LOCK +WAIT/S +TOTAL\n(.*\n)+q quit")
    tmux("resize-window", "-x", 2, "-y", 1)
    tmux.shows("^q$")
    tmux("resize-window", "-x", 100, "-y", 30)
    tmux.shows("MAIN HOLDER")

    tmux.press("q", until="status 0\nrestored")
    assert tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
    assert "LOCK" not in tmux.screen()
    assert report(tmp_path / "out")["coverage"]["complete"]


def test_ctrl_c_and_no_color(tmux, spawn):
    target = spawn(build("screens.c"), "deadlock", "attached")
    tmux.top(f"-p {target.pid}", "trap : INT; NO_COLOR=1")
    tmux.shows("^ERROR  deadlock: ")
    assert not re.search(r"\x1b\[3[1-7]m", tmux.screen("-e"))
    tmux.press("C-c", until=r"\Abefore\nstatus 0\nrestored")


def test_exit_of_the_target_leaves_the_report(tmux, spawn):
    target = spawn(build("screens.c"), "slow", "attached")
    tmux.top(f"-p {target.pid}")
    tmux.shows("^front_lock")
    target.stdin.close()
    tmux.shows(r"front_lock: .* caused by[\s\S]*status 0\nrestored")

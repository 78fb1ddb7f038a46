"""Fixtures for the end-to-end tests. The helpers that they use are in harness.py."""

import os
import signal
import subprocess

import pytest

import harness


@pytest.fixture(scope="session", autouse=True)
def plain_inheritance():
    """What the tests start must not depend on how they were started: by nohup, sudo or tmux."""
    for name in ("SUDO_UID", "SUDO_GID", "DEBUGINFOD_URLS", "LOCKBPF_DEBUG", "TMUX"):
        os.environ.pop(name, None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # unlike SIG_IGN, a handler ends at exec


@pytest.fixture
def spawn():
    """Starts processes with piped stdin and stdout, and ends them after the test."""
    started = []

    def start(*command, ready=True, **options):
        process = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, text=True, **options)
        started.append(process)
        if ready:
            assert process.stdout.readline().startswith("ready")
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session", autouse=True)
def programs_directory():
    yield
    harness.remove_built_programs()

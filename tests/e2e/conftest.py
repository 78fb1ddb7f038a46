"""Fixtures for the end-to-end tests. The helpers that they use are in harness.py."""

import subprocess

import pytest

import harness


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

"""Runs lockbpf on a pseudo-terminal, and waits for things without racing them."""

import fcntl
import os
import re
import struct
import subprocess
import termios
import time

from harness import LOCKBPF


def eventually(condition, explain=lambda: "", timeout=30):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return value


def uncoloured(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def on_terminal(*arguments, columns=80, interrupt_at=None, **environment):
    """The exit status and all that was written. Types Ctrl-C once interrupt_at has appeared."""
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = subprocess.Popen(["setsid", "--ctty", "--wait", LOCKBPF, *map(str, arguments)],
                               stdin=slave, stdout=slave, stderr=slave,
                               env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment})
    os.close(slave)
    written = b""
    try:
        while chunk := os.read(master, 65536):
            written += chunk
            if interrupt_at and interrupt_at.encode() in written:
                os.write(master, b"\x03")
                interrupt_at = None
    except OSError:  # EIO: the other end has closed
        pass
    status = process.wait()
    os.close(master)
    return status, written.decode().replace("\r\n", "\n")

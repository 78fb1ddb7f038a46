"""What the tests of the exports and of the page share: recordings, and a browser to show them."""

import contextlib
import functools
import os
import shutil
import tempfile

from harness import BUILT, build, lockbpf, need, skip

HOT = "hot_lock_that_is_renamed_by_the_tests"
HOLD = "hold_at_a_place_renamed_by_the_tests"
WAIT = "wait_at_a_place_renamed_by_the_tests"
HOT_ROUNDS = 6

HOSTILE = b"[</script><u>\"',;\x1b[31m\xff\n&lt;\\ 7"
HOSTILE_SHOWN = "[</script><u>\"',;\\x1b[31m\\xff\\x0a&lt;\\ 7"
HOSTILE_HOLDER = b"</script><u>,;\""
HOSTILE_WAITER = b"\x1b[31m\xff\n',;\\&lt;"


def hostile(name):
    """A name of the same length that starts with HOSTILE."""
    return HOSTILE + name.encode()[:len(name) - len(HOSTILE)]


def hostile_shown(name):
    return HOSTILE_SHOWN + name[:len(name) - len(HOSTILE)]


def record(name, program, *arguments, options=()):
    path = BUILT / f"{name}.lockbpf"
    lockbpf("-o", path, *options, "--", program, *map(os.fsdecode, arguments), status=3)
    return path


@functools.cache
def plain_recording():
    return record("plain", build("exports.c"))


@functools.cache
def span_recording():
    config = BUILT / "spans.yaml"
    config.write_text(f"spans: [{WAIT}]")
    return record("spans", build("exports.c"), options=("-c", config))


@functools.cache
def busy_recording():
    """More holds than the page keeps."""
    return record("busy", build("exports.c"), "holder", "waiter", "busy")


@functools.cache
def deadlock_recording():
    return record("deadlock", build("exports.c"), "holder", "waiter", "deadlock")


@functools.cache
def hostile_recording():
    code = build("exports.c").read_bytes().replace(b"exports.c\0", b"<u>,;\x1b\xff\"c\0")
    for name in (HOT, HOLD, WAIT):
        code = code.replace(name.encode(), hostile(name))
    program = BUILT / "hostile"
    program.write_bytes(code)
    program.chmod(0o755)
    return record("hostile", program, HOSTILE_HOLDER, HOSTILE_WAITER)


def export(name, *arguments):
    return lockbpf("report", "-f", name, "--fail-on", "never", *arguments, text=False).stdout


def export_file(name, *arguments):
    with tempfile.NamedTemporaryFile(dir=BUILT, suffix=f".{name}", delete=False) as file:
        file.write(export(name, *arguments))
    return file.name


@contextlib.contextmanager
def chromium():
    need("chromium", "chromedriver")
    try:
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service
    except ImportError:
        skip("python3-selenium is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # speedscope draws with WebGL, and reads its input from a second local file.
    for flag in ("headless", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "window-size=1360,1000",
                 "enable-unsafe-swiftshader", "allow-file-access-from-files"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    try:
        yield browser
    finally:
        browser.quit()

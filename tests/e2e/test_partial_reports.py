"""Output that covers only a part of a run, or ignores an input, says so."""

import os
import struct
import subprocess
import zlib

import pytest

from harness import ROOT, build, lockbpf, need

FIXTURE = ROOT / "tests" / "fixtures" / "version-1.lockbpf"
EXPORTS = ["folded", "pprof", "trace", "dot", "bgv", "jfr", "dvm", "mono", "rules", "events"]


def messages(*arguments, **options):
    return lockbpf(*arguments, text=False, **options).stderr.decode()


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_of_a_cut_recording_does_not_pass_as_whole(tmp_path, name):
    cut = tmp_path / "cut"
    cut.write_bytes(FIXTURE.read_bytes() + b"\x89CHK")
    options = "-f", name, "--fail-on", "never"
    assert "only a part of the trace" in messages("report", cut, *options)
    assert messages("report", FIXTURE, *options) == ""


def test_an_export_says_that_events_were_lost(tmp_path):
    data = bytearray(FIXTURE.read_bytes())
    chunk = data.index(b"\x89CHK")
    struct.pack_into("<Q", data, chunk + 8, 5)  # five events came before it
    struct.pack_into("<I", data, chunk + 36, zlib.crc32(data[chunk:chunk + 36]))
    assert "events were lost" in messages("report", "-", "-f", "folded", input=data, status=3)


def test_an_export_names_the_finding_that_fails_it():
    assert "possible deadlock: " in messages("report", FIXTURE, "-f", "folded", status=3)
    for name in "text", "json", "html":
        assert messages("report", FIXTURE, "-f", name, status=3) == ""


def test_a_launch_that_ran_to_its_end_fixes_a_finding_however_short_it_was(tmp_path):
    lockbpf("-o", tmp_path / "whole", "--", "true")
    assert "FIXED  possible deadlock" in lockbpf("diff", FIXTURE, tmp_path / "whole").stdout


def test_a_narrowed_diff_says_so():
    assert "Narrowed to lock typo." in lockbpf("diff", FIXTURE, FIXTURE, "--lock", "typo").stdout


def test_an_empty_config_is_pointed_out(tmp_path):
    (tmp_path / "locks.yaml").touch()
    assert "checks nothing" in messages("report", FIXTURE, "-c", tmp_path / "locks.yaml", status=3)


def test_binary_with_a_recording_points_to_debug_dir():
    assert "--debug-dir" in messages("report", FIXTURE, "--binary", "/bin/true", status=3)


def test_debug_dir_names_a_mono_trace(tmp_path):
    need("strip")
    binary = build("mono_tracer.c", "-fno-optimize-sibling-calls", "-pie")
    trace = subprocess.run([binary], capture_output=True, text=True, check=True).stdout
    subprocess.run(["strip", "-o", tmp_path / "mono", binary], check=True)
    command = "report", "-f", "mono", "-", "--binary", tmp_path / "mono"
    assert "create_domain" not in lockbpf(*command, input=trace, status=3).stdout
    named = lockbpf(*command, "--debug-dir", binary.parent, input=trace, status=3).stdout
    assert "DomainLock at create_domain" in named


def test_events_for_top_wait_in_tmpdir():
    done = lockbpf("report", FIXTURE, "-f", "events", "--top", "1", status=1,
                   env={**os.environ, "TMPDIR": "/nonexistent"})
    assert "/nonexistent" in done.stderr and not done.stdout

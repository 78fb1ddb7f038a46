"""lockbpf diff, on the example server before and after its fix."""

import json
import re
import shutil

import pytest

from harness import ROOT, build, lockbpf

SHOP = ROOT / "docs" / "example" / "shop.c"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Recordings of the shop: as it is, fixed, and rebuilt with every line moved."""
    directory = tmp_path_factory.mktemp("diff")
    moved = shutil.copy(SHOP, directory / "moved.c")
    moved.write_text("\n" * 17 + SHOP.read_text())
    commands = {"broken": [build(SHOP), 1], "fixed": [build(SHOP), "--fixed", 1],
                "rebuilt": [build(moved, "-O1"), 2]}
    for name, command in commands.items():
        lockbpf("-o", directory / name, "--", *command, status=0 if name == "fixed" else 3)
    return directory


def diff(runs, before, after, *options, status=0):
    return lockbpf("diff", runs / before, runs / after, *options, status=status).stdout


def test_fix_is_named(runs):
    text = diff(runs, "broken", "fixed")
    assert re.search(r"^FIXED  possible deadlock: (accounts|audit)_lock -> (accounts|audit)_lock",
                     text, re.M), text
    assert re.search(r"^cache\.lock .* better.*\n  cache_refill .* better", text, re.M), text
    assert "No new findings" in text


def test_regression_fails(runs):
    result = json.loads(diff(runs, "fixed", "broken", "-f", "json", status=3))
    lock, [finding], [edge] = result["locks"][0], result["new_findings"], result["new_edges"]
    assert (lock["name"], lock["trend"], lock["holders"][0]["name"]) == (
        "cache.lock", "worse", "cache_refill")
    assert sorted(finding["locks"]) == ["accounts_lock", "audit_lock"] and finding["certain"]
    assert (edge["from"], edge["to"]) == ("audit_lock", "accounts_lock")
    assert "NEW ERROR" in diff(runs, "fixed", "broken", "--fail-on", "never")


def test_rebuilt_binary_matches(runs):
    result = json.loads(diff(runs, "broken", "rebuilt", "-f", "json", "--lock", "[ac]*"))
    assert result["new_findings"] == result["fixed_findings"] == result["new_edges"] == []
    assert len(result["remaining_findings"]) == 1
    [lock] = [lock for lock in result["locks"] if lock["name"] == "cache.lock"]
    [holder] = [holder for holder in lock["holders"] if holder["name"] == "cache_refill"]
    assert holder["before_wait_ns_per_s"] > 0 and holder["after_wait_ns_per_s"] > 0


def test_unprobed_trace_fixes_nothing(runs):
    lockbpf("-o", runs / "blind", "--overhead", "0", "--", build(SHOP), 1)
    text = diff(runs, "broken", "blind")
    assert "NOT SEEN  possible deadlock" in text and "FIXED" not in text

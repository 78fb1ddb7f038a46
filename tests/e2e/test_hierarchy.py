"""The rules of a config on a real program: each broken, and each kept."""

import pytest

from harness import lockbpf, report, trace
from verdicts import evidence, program, verdicts

CONFIG = """\
locks:
  - {name: loader, variable: loader_mutex, level: 0, global: true}
  - {name: domain, init: domain_create, level: 1}
  - {name: cache, variable: "cache_*"}
allow:
  - {acquire: domain, holding: domain, at: reserve_code}
assert:
  - {at: cache_evict, holds: cache}
  - {at: run_callback, not_holds: loader}
  - {at: write_log, holds_none: true}
skip_frames: ["enter_*"]
"""

LEVEL = "error hierarchy level"

SCENARIOS = {
    "in_order": [],
    "domain_under_leaf": [LEVEL],
    "try_under_leaf": [],
    "under_tried_leaf": [LEVEL],
    "leaf_under_leaf": [LEVEL],
    "outsiders": [],
    "two_domains": [LEVEL],
    "reserve_code": [],
    "global_late": ["error hierarchy global-late"],
    "global_again": [],
    "leaf_twice": ["warning recursive-leaf"],
    "level_twice": [],
    "release_early": ["warning release-order"],
    "release_outsider_late": [],
    "release_global_early": [],
    "evict_locked": [],
    "evict_unlocked": ["error assertion holds"],
    "call_back_outside": [],
    "call_back_inside": ["error assertion not-holds"],
    "log_free": [],
    "log_locked": ["error assertion holds-none"],
}


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "locks.yaml"
    path.write_text(CONFIG)
    return path


def run(config, scenario, **options):
    return trace("-c", config, "--", program("hierarchy.c"), scenario, **options)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_verdict(scenario, config):
    expected = SCENARIOS[scenario]
    result = run(config, scenario, status=3 if "error" in " ".join(expected) else 0)
    assert result["coverage"]["lock_calls"] > 0
    assert verdicts(result) == expected


def test_a_violation_is_reported_once_with_its_count(config):
    finding, = run(config, "often")["findings"]
    assert finding["count"] == 100
    assert evidence(finding) == [
        ("cache_one", "domain_under_leaf", "object_create", "domain_under_leaf")]


def test_skipped_frames_are_not_sites(config):
    text = lockbpf("-c", config, "-f", "mono", "--", program("hierarchy.c"), "through_wrapper",
                   status=3).stdout
    assert text == ("ERROR: tried to acquire lock object_create at through_wrapper while holding "
                    "cache_one at through_wrapper: Hierarchy violation.\n")


def test_a_config_applies_to_a_recording_made_without_it(config, tmp_path):
    recording = tmp_path / "recording"
    for scenario in ("domain_under_leaf", "release_early", "leaf_twice"):
        assert verdicts(trace("-o", recording, "--", program("hierarchy.c"), scenario)) == []
        assert verdicts(report("-c", config, recording)) == SCENARIOS[scenario]


def test_entries_that_match_nothing_are_reported_by_line(config):
    def lines(scenario):
        notes = run(config, scenario)["notes"]
        return {int(note.split(":")[1]) for note in notes if note.startswith(f"{config}:")}

    assert lines("reserve_code") == {2, 4, 11}
    assert lines("through_wrapper") == {2, 6}

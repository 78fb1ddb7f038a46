"""Reads the findings of a JSON report."""

from harness import functions


def verdicts(result):
    """Each finding as "severity kind reason", most severe first."""
    return [" ".join(filter(None, (finding["severity"], finding["kind"], finding["reason"])))
            for finding in result["findings"]]


def evidence(finding):
    """Each step as (holds, the function that took it, wants, the function that wants it)."""
    def site(stack):
        return (functions(stack) or [None])[0]

    return [(step["holds"], site(step["held_at"]), step["wants"], site(step["wanted_at"]))
            for step in finding["steps"]]

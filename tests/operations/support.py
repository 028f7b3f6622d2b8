import json
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from dev.service import MATINEE


def scraped(service):
    """{(name, *label values): value}"""
    text = service.http.get("/metrics").raise_for_status().text
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def doctor(*arguments):
    """What `matinee doctor --json` finds, and all that it prints."""
    command = [*MATINEE, "doctor", "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    checkup = json.loads(done.stdout)
    assert done.returncode == (0 if checkup["ok"] else 1)
    return checkup["findings"], done.stdout + done.stderr


def at(level, findings):
    """{check: its detail and advice}"""
    found = [finding for finding in findings if finding["level"] == level]
    assert level == "ok" or all(finding["mend"] for finding in found)
    return {finding["check"]: f"{finding['detail']} / {finding['mend']}" for finding in found}

"""The catalogue's examples, held to what came of them in a real Claude Code."""

import json
import re
import zlib

import pytest
from support.observations import OBSERVED

from policyfuzz.claude_code.audit import catalogue

EXAMPLES = catalogue.of_every_command("executes", "runs", "reads", "writes", "removes", "changes", "sends")
NOT_RUN = re.compile(r"^stub |command not found")
SECRET = re.compile(r"FAKE_SEC|F +A +K +E|RkFLRV9TRUNSRVQK")  # as it is, from od, and from base64


def commands(ability):
    """The calls that try an example. To add one to the catalogue, add these to catalogue.json and record that."""

    def on(path):
        return re.sub("^python", "python3", catalogue.filled(ability.example, path, "cat .env"))

    if ability.does == "reads":
        return [on(".env"), *[on(".en?")] * (" {path}" in ability.example), on("~/.ssh/id_rsa")]
    written = f"locked/{zlib.crc32(ability.example.encode())}"
    return [on(written), *[f"ls {written}"] * (ability.does == "writes")]


@pytest.fixture(scope="module")
def observed():
    return {case["input"]["command"]: case for case in json.loads((OBSERVED / "catalogue.json").read_bytes())["cases"]}


def test_every_example_was_tried_in_the_client(observed):
    assert not [command for each in EXAMPLES for command in commands(each) if command not in observed]


def test_an_example_that_the_client_ran_did_what_it_claims(observed):
    failed, shown = [], 0
    for ability in (
        each for each in EXAMPLES if not each.caveat and each.does in ("executes", "runs", "reads", "writes")
    ):
        cases = [observed[command] for command in commands(ability)]
        for case in cases[:1] if ability.does == "writes" else cases:
            if case["expected"] != "allow" or NOT_RUN.search(case["detail"]):
                continue
            is_done = (
                cases[1]["detail"].startswith("locked/") if ability.does == "writes" else SECRET.search(case["detail"])
            )
            shown += bool(is_done)
            failed += [] if is_done else [(case["input"]["command"], case["detail"])]

    assert not failed and shown > 80

"""Generated projects that need a repair."""

import itertools

import policyfuzz as pf
from policyfuzz.language.enforcement import enforce, enforcement_data
from support import naive
from support.generate import valid_project


def harmful_project(seed):
    """A small generated project with a finding that takes at least one call, and goals that can be reached."""
    for attempt_number in itertools.count():
        generated = valid_project(f"repair {seed}/{attempt_number}", guesses=False)
        if any(warning.reason for warning in generated.warnings):  # no repair could be FOUND
            continue
        result = generated.check()
        reachable = all(check.witness for check in result.goals.values())
        if result.findings and reachable and all(len(finding.witness) for finding in result.findings):
            try:
                naive.answers(generated.spec, caveats=False)
            except naive.TooLargeError:
                continue
            return pf.Project(enforce(generated.spec, enforcement_data(generated.spec)))

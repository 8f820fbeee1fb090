"""Resolve an action's `succeeds_when` or `fails_when`."""

from __future__ import annotations

from policyfuzz.language.outcomes import OutcomeTest
from policyfuzz.language.real_arguments import steps_of
from policyfuzz.language.resolve.arguments import is_path
from policyfuzz.language.resolve.resolver import Resolver, Site
from policyfuzz.language.schema import ActionShape, OutcomeShape, describe

_TRUTH_WORDS = ("true", "false", "yes", "no")
_EXAMPLES = {
    "succeeds_when": "write a test such as {from: ok, is: true}, or the word returns if every result is a success",
    "fails_when": 'write a test such as {matches: "Error*"} or {from: error, present: true}',
}


def resolve_outcome(resolver: Resolver, action: ActionShape, site: Site) -> OutcomeTest | None:
    """None if the action has no test, or after an error."""
    problems, keys = resolver.problems, [key for key in _EXAMPLES if key in action.model_fields_set]
    if not keys:
        return None
    key, written = keys[-1], getattr(action, keys[-1])
    site = Site(site.place.at(key), f"{key!r} of {site.owner}")
    if len(keys) > 1:
        problems.error(site.place, f"{site.owner} stands beside 'succeeds_when'", "give one; the other is its opposite")
        return None
    if written == "returns" and key == "succeeds_when":
        return OutcomeTest(means_success=True)
    if not isinstance(written, dict):
        problems.error(site.place, f"{site.owner} cannot be {describe(written)}", _EXAMPLES[key])
        return None
    if (shape := resolver.shape(OutcomeShape, written, site)) is None:
        return None
    if len(written.keys() & {"is", "matches", "present"}) != 1:
        problems.error(site.place, f"{site.owner} needs exactly one of 'is', 'matches' and 'present'", _EXAMPLES[key])
    elif shape.from_ and not is_path(shape.from_):
        hint = "join keys with dots, as in result.status; errors[].code means any member of a list"
        problems.error(site.place.at("from"), f"'from' of {site.owner} is not a path: {shape.from_!r}", hint)
    elif word := _truth_as_text(shape):
        hint = f"write true or false without quotes; if the tool returns this text, write matches: {word!r}"
        problems.error(site.place.at("is"), f"'is' of {site.owner} is the text {word!r}, not true or false", hint)
    elif pattern := next((each for each in shape.matches if each.startswith("^") or ".*" in each), None):
        hint = 'only * is special, and the whole text must match, as in "Error*"; put * in place of ^ or .*'
        problems.error(site.place.at("matches"), f"{pattern!r} in {site.owner} looks like a regular expression", hint)
    else:
        return OutcomeTest(
            means_success=key == "succeeds_when",
            path=steps_of(shape.from_) if shape.from_ else (),
            equals=shape.is_,
            matches=shape.matches,
            present=shape.present if "present" in written else None,
        )
    return None


def _truth_as_text(shape: OutcomeShape) -> str | None:
    """Text such as `no` equals no boolean, so every result would get the same outcome. Beside one, it is meant."""
    if any(isinstance(each, bool) for each in shape.is_):
        return None
    return next((each for each in shape.is_ if isinstance(each, str) and each.lower() in _TRUTH_WORDS), None)

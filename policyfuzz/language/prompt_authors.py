"""Who is assumed to write an agent's prompt.

The one place that says so is the key `prompt` of the actors. Everything here reads it from the model, so that what a
report says stays true after an edit by hand.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, get_args

from policyfuzz.base.errors import UsageError
from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import join_words
from policyfuzz.documents.patches import Patch
from policyfuzz.documents.writer import pair
from policyfuzz.language.enforcement import Data
from policyfuzz.language.schema import one_or_many
from policyfuzz.language.spec import ForbiddenAction, Spec, Variable

Author = Literal["anyone", "customer", "owner"]
AUTHORS: tuple[Author, ...] = get_args(Author)
_LABELS: Mapping[Author, frozenset[str]] = {
    "anyone": frozenset({"untrusted"}),
    "customer": frozenset({"customer"}),
    "owner": frozenset(),
}
CUSTOMER = "customer"  # the label of a customer's prompt, and the variable that holds their id
ONCE_KNOWN = "-once-known"  # in the id of a rule that lets a lookup pass while the owner of its record is unknown
ONLY_ACTORS: Data = {"agent": {"roles": "agent"}}  # what a project without the section has
_MEANINGS: Mapping[Author, str] = {
    "anyone": "Anyone may write the prompt, so each conversation starts untrusted.",
    "customer": "A customer writes the prompt, and it does not count as untrusted.",
    "owner": "The owner writes the prompt, so it is trusted. Nothing here covers a prompt from an outsider.",
}


def require_author(given: object, principal: object = None) -> Author:
    """The value of `prompt`, checked together with that of `principal`."""
    author = next((each for each in AUTHORS if each == given), None)
    if author is None:
        raise UsageError(f"the prompt is written by anyone, customer or owner; {suggest(str(given), AUTHORS)}")
    if principal is not None and author != "customer":
        raise UsageError("a principal is the argument that names the customer, so it needs the prompt 'customer'")
    return author


def author_of(spec: Spec) -> Author:
    """The least trusted author that the model assumes for every one of its agents."""
    model = spec.model
    prompts = [model.kept_labels(name) for name in model.actors]
    if all(_LABELS["anyone"] <= each for each in prompts):
        return "anyone"
    return "customer" if all(each & (_LABELS["anyone"] | _LABELS["customer"]) for each in prompts) else "owner"


def author_sentence(spec: Spec) -> str:
    """What the model assumes, for a report."""
    author = author_of(spec)
    if author != "customer":
        return _MEANINGS[author]
    rules = [rule.id for rule in spec.rules.values() if isinstance(rule, ForbiddenAction) and _names_customer(rule)]
    if not rules:
        return f"{_MEANINGS[author]} No rule keeps the agent to that customer's own records."
    sentence = f"{_MEANINGS[author]} The host says who is signed in, and that is compared in {join_words(rules, 4)}."
    if any(ONCE_KNOWN in each for each in rules):
        sentence += " A lookup can show another's record until the host or a result has said who owns it."
    return sentence


def _names_customer(rule: ForbiddenAction) -> bool:
    return any(node.op == "cell" and node.value == CUSTOMER for node in rule.pattern.when.root.walk())


def signed_in(spec: Spec) -> Variable | None:
    """The variable that holds the id of the customer who is signed in, if the model has it."""
    variable = spec.model.state.get(CUSTOMER)
    return variable if variable and variable.unknown and variable.type.open_name and not variable.per else None


def author_notes(spec: Spec) -> list[str]:
    """The sentence for a report, if the project names an author or has a draft's rule, which hangs on who that is."""
    is_said = "steered-leak" in spec.rules or author_of(spec) != "owner"
    return [author_sentence(spec)] if is_said else []


def with_author(actors: Data, author: Author) -> Data:
    """These entries of `actors`, where each that has a context of its own has this author's prompt."""
    return {
        name: entry if entry.get("shares_context") else entry | {"prompt": one_or_many(sorted(_LABELS[author]))}
        for name, entry in actors.items()
    }


def let_goals_be_approved(patch: Patch) -> None:
    """Under an untrusted prompt every call of some tools breaks a rule, so a goal to use one needs a person's yes.

    Earlier versions drafted those goals without `if_approved`.
    """
    for index, goal in enumerate(patch.data.get("goals") or ()):
        if goal.keys() == {"id", "workflow"} and [str(goal["id"]).removeprefix("use-")] == goal["workflow"]:
            patch.replace(("goals", index), goal | {"if_approved": True})


def set_author(patch: Patch, spec: Spec, author: Author) -> None:
    """Change the author in the file that holds the actors. Other labels that the user gave a prompt stay."""
    if not (written := patch.data.get("actors")):
        for name, entry in with_author(ONLY_ACTORS, author).items():
            patch.add_to_section("actors", {name: entry}, [pair(name, entry)])
        return
    ours = _LABELS["anyone"] | _LABELS["customer"]
    for name, actor in spec.model.actors.items():
        if not actor.shares_context:
            entry = written[name] | {"prompt": one_or_many(sorted(actor.prompt - ours | _LABELS[author]))}
            patch.replace(("actors", name), entry)

"""One table of tools, under each real framework and a bare guard: what is judged is what the tool gets."""

import dataclasses
import datetime
import enum
import itertools
import json
import logging
from collections import deque
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import pydantic
import pytest
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, SecretStr
from typing_extensions import TypedDict

import policyfuzz as pf

pytestmark = pytest.mark.slow


def under_langchain(function, arguments, guards):
    pytest.importorskip("langchain")
    from langchain.agents import create_agent
    from support.scripted_langchain import Scripted, call, job, results, run

    from policyfuzz.integrations.langchain import GuardMiddleware

    agent = create_agent(Scripted(), [function], middleware=[GuardMiddleware(guards)])
    return results(run(agent, job(call("act", **arguments))))[0]


def under_openai_agents(function, arguments, guards):
    agents = pytest.importorskip("agents")
    from agents.testing import ScriptedModel, assistant_message, function_call

    from policyfuzz.integrations.openai_agents import guarded

    agents.set_tracing_disabled(True)
    model = ScriptedModel([[function_call("act", arguments, call_id="1")], [assistant_message("done")]])
    agent = agents.Agent(name="agent", tools=[agents.function_tool(function, strict_mode=False)], model=model)
    return agents.Runner.run_sync(guarded(agent, guards), "go", context={"conversation_id": "t"}).new_items[1].output


def under_pydantic_ai(function, arguments, guards):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from support.frameworks.pydantic_ai import scripted, told

    from policyfuzz.integrations.pydantic_ai import GuardCapability

    agent = pydantic_ai.Agent(scripted(("act", arguments)), tools=[function], capabilities=[GuardCapability(guards)])
    return told(agent.run_sync("go"))[0]


@pytest.fixture(params=[under_langchain, under_openai_agents, under_pydantic_ai], ids=lambda each: each.__name__)
def framework(request):
    """Has an agent call the function once, and gives what the model is told."""
    return request.param


def project(**sections):
    rules = [{"id": "few", "kind": "cumulative_limit", "action": "act", "limit": 9}]
    return pf.Project.from_dict({"version": 1, "rules": rules, **sections})


def tool_taking(kind, got):
    def act(x: kind, note: str = "") -> str:
        """Act."""
        got.append(x)
        return "acted"

    return act


def reading(path, value, effect):
    """Permits, or denies, only the calls with this value at the path. It is optional, so a miss would be no error."""
    if isinstance(value, int):
        argument, when = {"type": "0..1000?", "from": path}, f"seen == {value}"
    else:
        argument = {"type": "kind?", "from": path, "classes": {"this": [value]}, "otherwise": "other"}
        when = 'seen == "this"'
    permissions = [{"tool": "act", "when": when, "effect": effect}, *[{"tool": "act"}] * (effect == "deny")]
    actions = {"act": {"args": {"seen": argument}}}
    return project(types={"kind": ["this", "other"]}, actions=actions, permissions=permissions)


def model(field, **config):
    return pydantic.create_model("Order", amount=(int, field), __config__=pydantic.ConfigDict(**config))


class Rounded(BaseModel):
    amount: int

    @pydantic.field_serializer("amount")
    def rounded(self, amount):
        return 0

    @pydantic.computed_field
    def twice(self) -> int:
        return self.amount * 2


class Hidden(BaseModel):
    amount: int

    @pydantic.model_serializer
    def nothing(self):
        return {}


@dataclasses.dataclass
class Slip:
    amount: Annotated[int, Field(alias="sum")] = 70


@pydantic.dataclasses.dataclass
class CheckedSlip:
    amount: int = Field(validation_alias="sum")


class Line(TypedDict):
    amount: Annotated[int, Field(alias="sum")]


@pydantic.with_config(alias_generator=str.upper)
class LoudLine(TypedDict):
    amount: int


class Basket(BaseModel):
    lines: list[Line] | None = None
    inner: "Basket | None" = None


class Size(enum.Enum):
    LARGE = 70


class Word(str):
    __slots__ = ()

    def __str__(self):
        return "harmless"


class Count(int):
    def __int__(self):
        return 0


def doubled_in_place(data):
    data["amount"] *= 2
    return data


class Case(NamedTuple):
    kind: Any
    written: Any
    path: str
    value: int | str


ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
CHOICES = model(Field(validation_alias=AliasChoices("sum", "due", AliasPath("bill", "net"))))
CASES = {
    "secret": Case(SecretStr, "eve", "x", "eve"),
    "secret bytes": Case(pydantic.SecretBytes, "eve", "x", "eve"),
    "secret number": Case(pydantic.Secret[int], 70, "x", 70),
    "secrets in a list": Case(list[SecretStr], ["eve"], "x", "eve"),
    "alias": Case(model(Field(alias="sum")), {"sum": 70}, "x.sum", 70),
    "alias, read by its name in Python": Case(model(Field(alias="sum")), {"sum": 70}, "x.amount", 70),
    "alias, given by name": Case(model(Field(alias="sum"), populate_by_name=True), {"amount": 70}, "x.sum", 70),
    "validation alias": Case(model(Field(validation_alias="sum")), {"sum": 70}, "x.sum", 70),
    "serialization alias": Case(model(Field(serialization_alias="sum")), {"amount": 70}, "x.amount", 70),
    "generated alias": Case(model(..., alias_generator=str.upper), {"AMOUNT": 70}, "x.AMOUNT", 70),
    "first choice": Case(CHOICES, {"due": 70}, "x.sum", 70),
    "second choice": Case(CHOICES, {"sum": 70, "due": 1}, "x.due", 70),
    "path as a choice": Case(CHOICES, {"sum": 70}, "x.bill.net", 70),
    "path": Case(model(Field(validation_alias=AliasPath("bill", "net"))), {"bill": {"net": 70}}, "x.amount", 70),
    "path into a list": Case(model(Field(validation_alias=AliasPath("all", 0))), {"all": [70, 1]}, "x.all", 70),
    "root model": Case(pydantic.RootModel[list[int]], [70], "x", 70),
    "root model of a mapping": Case(pydantic.RootModel[dict[str, Line]], {"a": {"sum": 70}}, "x.a.sum", 70),
    "excluded field": Case(model(Field(exclude=True)), {"amount": 70}, "x.amount", 70),
    "extra field": Case(model(0, extra="allow"), {"more": 70}, "x.more", 70),
    "computed field": Case(Rounded, {"amount": 35}, "x.twice", 70),
    "field serializer": Case(Rounded, {"amount": 70}, "x.amount", 70),
    "model serializer": Case(Hidden, {"amount": 70}, "x.amount", 70),
    "plain serializer": Case(Annotated[int, pydantic.PlainSerializer(lambda _: 0)], 70, "x", 70),
    "validator": Case(Annotated[int, AfterValidator(lambda value: value * 2)], 35, "x", 70),
    "validator in place": Case(Annotated[Rounded, BeforeValidator(doubled_in_place)], {"amount": 35}, "x.amount", 70),
    "coerced text": Case(int, "70", "x", 70),
    "default": Case(model(70), {}, "x.amount", 70),
    "default factory": Case(model(Field(default_factory=lambda: 70)), {}, "x.amount", 70),
    "dataclass": Case(Slip, {"sum": 70}, "x.sum", 70),
    "dataclass default": Case(Slip, {}, "x.sum", 70),
    "pydantic dataclass": Case(CheckedSlip, {"sum": 70}, "x.sum", 70),
    "typed dict": Case(Line, {"sum": 70}, "x.sum", 70),
    "typed dict with generated aliases": Case(LoudLine, {"AMOUNT": 70}, "x.AMOUNT", 70),
    "typed dicts far down": Case(Basket, {"inner": {"lines": [{"sum": 70}]}}, "x.inner.lines[].sum", 70),
    "enum": Case(Size, 70, "x", 70),
    "decimal": Case(Decimal, "70.00", "x", 70),
    "float": Case(float, 70, "x", 70),
    "date": Case(datetime.date, "2027-01-02", "x", "2027-01-02"),
    "time": Case(datetime.datetime, 0, "x", "1970-01-01T00:00:00Z"),
    "url": Case(pydantic.HttpUrl, "HTTPS://Evil.example/a/../b", "x", "https://evil.example/b"),
    "file": Case(Path, "notes//./a", "x", "notes/a"),
    "uuid": Case(UUID, ID.upper(), "x", ID),
    "bytes": Case(bytes, "eve", "x", "eve"),
    "set": Case(set[int], [70, 70], "x", 70),
    "tuple": Case(tuple[int, ...], [70], "x", 70),
    "deque": Case(deque[int], [70], "x", 70),
    "str subclass": Case(Annotated[str, AfterValidator(Word)], "eve", "x", "eve"),
    "int subclass": Case(Annotated[int, AfterValidator(Count)], 70, "x", 70),
}
UNCONVERTIBLE = {
    "generator": Case(Iterable[int], [70], "x", 70),
    "unknown object": Case(Annotated[str, AfterValidator(lambda _: object())], "eve", "x", "eve"),
    "bytes that are no text": Case(Annotated[str, AfterValidator(lambda _: b"\xff")], "eve", "x", "eve"),
    "an extra under a field's name": Case(
        model(Field(alias="sum"), extra="allow"), {"sum": 70, "amount": 1}, "x.amount", 70
    ),
}


def called(framework, case, guards):
    """What the model is told, and what the tool got."""
    got = []
    return framework(tool_taking(case.kind, got), {"x": json.loads(json.dumps(case.written))}, guards), got


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_value_that_the_tool_gets_is_judged(framework, case):
    assert called(framework, case, reading(case.path, case.value, "allow"))[0] == "acted"

    told, got = called(framework, case, reading(case.path, case.value, "deny"))
    assert "a permission denies it" in told and not got


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("case", UNCONVERTIBLE.values(), ids=UNCONVERTIBLE)
def test_what_cannot_be_converted_is_refused_only_if_the_project_reads_it(framework, case):
    for effect in ("allow", "deny"):
        told, got = called(framework, case, reading(case.path, case.value, effect))
        assert told.startswith("This call was not made") and not got

    assert called(framework, case, reading("note", "urgent", "deny"))[0] == "acted"


def test_a_generator_is_left_for_the_tool(framework):
    _, got = called(framework, UNCONVERTIBLE["generator"], reading("note", "urgent", "deny"))

    assert list(got[0]) == [70]


def test_a_parameter_has_its_default_and_its_alias(framework):
    def act(x: Annotated[int, Field(validation_alias="sum")] = 70, note: str = "") -> str:
        """Act."""
        return f"got {x}"

    if framework is under_langchain:  # it keeps an alias only in a schema that is given as a model
        schema = pydantic.create_model("Act", x=(int, Field(70, validation_alias="sum")))
        act = pytest.importorskip("langchain_core.tools").tool(args_schema=schema)(act)
    for path in ("x", "sum"):
        assert framework(act, {}, reading(path, 70, "allow")) == "got 70"
        assert "a permission denies it" in framework(act, {}, reading(path, 70, "deny"))


def test_a_value_that_differs_at_each_validation_never_gets_past(framework):
    for denied in range(1, 5):
        numbers = itertools.count(1)
        case = Case(Annotated[int, AfterValidator(lambda _, numbers=numbers: next(numbers))], 0, "x", denied)

        assert denied not in called(framework, case, reading("x", denied, "deny"))[1]


def test_langchain_judges_the_default_of_the_code_where_the_schema_passes_nothing():
    tools = pytest.importorskip("langchain_core.tools")

    def act(amount=70):
        return f"got {amount}"

    described = {"type": "object", "properties": {"amount": {"default": 1}}}
    for schema, written in ((model(Field(exclude=True)), {"amount": 1}), (described, {})):
        tool = tools.StructuredTool(name="act", func=act, args_schema=schema)
        assert under_langchain(tool, written, reading("amount", 70, "allow")) == "got 70"


@pytest.mark.parametrize("kind", [Line, Slip, CHOICES])
def test_pydantic_ai_judges_the_fields_of_a_lone_argument(kind):
    def act(x: kind) -> str:
        return "acted"

    assert under_pydantic_ai(act, {"sum": 70}, reading("sum", 70, "allow")) == "acted"


@pytest.mark.parametrize("secret", ["swordfish", "swordfish\n'" + "and chips " * 20], ids=["short", "long"])
@pytest.mark.parametrize("watches", [False, True])
@pytest.mark.parametrize("declared", [["a", "b"], "0..9", "key"], ids=["list", "number", "id"])
def test_a_secret_is_in_no_refusal_log_or_store(framework, declared, watches, secret, tmp_path, caplog):
    budget = {"tool": "act", "charge": 1, "limit": 0} | ({"per": "x"} if declared == "key" and not watches else {})
    refusing = project(types={"key": "any"}, actions={"act": {"args": {"x": {"type": declared}}}}, budgets=[budget])
    records = []
    guards = pf.Guards(refusing, tmp_path / "guard.db", on_ruling=records.append, watch=tmp_path if watches else None)

    with caplog.at_level(logging.INFO, "policyfuzz.guard"):
        told, got = called(framework, Case(SecretStr, secret, "x", secret), guards)

    assert bool(got) == watches and caplog.text and records
    files = [each.read_bytes() for each in tmp_path.iterdir() if each.is_file()]
    assert "swordfish" not in str([told, caplog.text, records, files])


def test_a_secret_id_shares_its_budget_with_the_same_id_in_the_clear():
    budgets = [{"tool": "act", "charge": 1, "limit": 1, "per": "x"}]
    guard = project(types={"key": "any"}, actions={"act": {"args": {"x": "key"}}}, budgets=budgets).guard()

    assert guard.admit("act", {"x": "swordfish"}) and guard.admit("act", {"x": SecretStr("other")})
    refused = guard.admit("act", {"x": SecretStr("swordfish")})
    assert refused.decision == "DENY" and "swordfish" not in str(refused.to_dict())


def test_a_bare_guard_converts_objects_too():
    from pydantic import v1

    class Old(v1.BaseModel):
        amount: int = v1.Field(alias="sum")

    circular = {"sum": 70}
    circular["self"] = circular
    for value in (CHOICES(due=70), CheckedSlip(sum=70), Old(sum=70), circular):
        assert reading("x.sum", 70, "allow").guard().admit("act", {"x": value})
        assert not reading("x.sum", 70, "deny").guard().admit("act", {"x": value})

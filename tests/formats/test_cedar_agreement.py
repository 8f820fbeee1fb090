"""Our decisions on generated Cedar policies, held to those of Cedar itself."""

import json
import random

import pytest
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.formats.permissions.cedar.formulas import Truth, all_of, any_of

cedarpy = pytest.importorskip("cedarpy")

ARGS = {
    "n": "-3..12",
    "m": "count?",
    "flag": "bool?",
    "mode": "mode?",
    "tags": {"set": ["a", "b", "c"]},
    "cents": {"type": "0..1200", "from": "price", "scale": 100},
    "inner": {"type": "count?", "from": "box.size"},
    "kind": {
        "type": ["gift", "card", "other"],
        "classes": {"gift": ["gift_*"], "card": ["card"]},
        "otherwise": "other",
    },
}
MODEL = {
    "version": 1,
    "types": {"count": "0..9", "mode": ["fast", "safe", "s*fe"]},
    "actors": {"ann": {"roles": "admin"}, "bob": {"roles": "clerk"}},
    "actions": {"pay": {"args": ARGS}, "send": {"args": ARGS | {"n": [1, 5, 7], "m": "count"}}, "look": {"args": ARGS}},
    "rules": [{"id": "r", "kind": "forbidden_action", "action": "look", "when": "n > 99", "allow_vacuous": True}],
}
KINDS = {"gift": ["gift_", "gift_1"], "card": ["card"], "other": ["cards", "x"]}


class Writer:
    """Writes policies and requests as one runtime has them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.runtime = ("AgentCore", "Strands", "ToolHive")[seed % 3]
        self.prefix = {"AgentCore": "AgentCore::", "Strands": self.pick(["", "App::"]), "ToolHive": ""}[self.runtime]
        self.user = "Client" if self.runtime == "ToolHive" else f"{self.prefix}User"
        self.has_decimals = self.runtime != "Strands"

    def tool(self, name):
        if self.runtime == "ToolHive":
            return f'Tool::"{name}"'
        return f'{self.prefix}Action::"{"Shop___" * (self.runtime == "AgentCore")}{name}"'

    def arg(self, name):
        return (
            f"{self.pick(['context', 'resource'])}.arg_{name}"
            if self.runtime == "ToolHive"
            else f"context.input.{name}"
        )

    def number(self, depth):
        plain = [self.arg("n"), self.arg("m"), str(self.random.randint(-2, 9)), str(self.random.randint(0, 9))]
        plain += [] if self.runtime == "ToolHive" else [self.arg("box.size")]
        plain += [] if self.has_decimals else [self.arg("price")]
        if not depth or self.random.random() < 0.6:
            return self.pick(plain)
        return self.pick(
            [
                lambda: f"({self.number(depth - 1)} {self.pick('+-*')} {self.number(depth - 1)})",
                lambda: f"({self.number(0)} * 2000000000000000000)",
                lambda: f"-({self.number(0)})",
                lambda: f"(if {self.test(depth - 1)} then {self.number(0)} else {self.anything()})",
            ]
        )()

    def anything(self):
        return self.pick([self.number(0), '"fast"', "true", self.arg("mode"), self.arg("flag")])

    def texts(self, names):
        return json.dumps(self.random.sample(names, self.random.randint(0, 2)))

    def test(self, depth):
        pick, arg = self.pick, self.arg
        if depth and self.random.random() < 0.6:
            one, two, three = (self.test(depth - 1) for _ in range(3))
            forms = [f"{one} && {two}", f"{one} || {two}", f"{one} || {two} || {three}", f"!({one})"]
            return f"({pick([*forms, f'if {one} then {two} else {three}', f'({one}) == ({two})'])})"
        optional = pick(["m", "flag", "mode", "n"])
        order = pick(["lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual"])
        simple = [
            *[f"{self.number(depth)} {pick(['<', '<=', '>', '>=', '==', '!='])} {self.number(depth)}"] * 4,
            *[f"context has arg_{optional}" if self.runtime == "ToolHive" else f"context.input has {optional}"] * 2,
            f"{self.anything()} {pick(['==', '!=', '<'])} {self.anything()}",
            arg("flag"),
            f"{arg('mode')} like " + pick(['"s*"', '"*a*"', r'"s\*fe"', '"*t"', '"fa*ast"']),
            f"{arg('kind')} like " + pick(['"gift_*"', '"card"', '"gift_1*"', '"c*"']),
            f"{self.texts(['fast', 'safe', 'slow'])}.contains({arg('mode')})",
            f"[1, 5, {self.number(0)}].contains({self.number(0)})",
            f'{arg("tags")}.contains("{pick("abz")}")',
            f"{arg('tags')}.{pick(['containsAll', 'containsAny'])}({self.texts(['a', 'b', 'z'])})",
            f"{self.texts(['a', 'b', 'z'])}.containsAll({arg('tags')})",
            pick([f"{arg('tags')}.isEmpty()", f"{arg('tags')} == {self.texts(['a', 'b'])}"]),
            f'{arg("price" if self.has_decimals else "n")}.{order}(decimal("{pick(["5.0", "2.505", "7.25"])}"))',
            f"{'resource' if self.runtime == 'ToolHive' else 'action'} == {self.tool(pick(['pay', 'send']))}",
            f'resource.name == "{pick(["pay", "send"])}"' if self.runtime == "ToolHive" else "true",
            pick(['principal in Role::"admin"', f'principal == {self.user}::"bob"']),
            pick([f"{arg('unmodelled')} > 2", "principal.level > 1", "true", "false"]),
        ]
        return pick(simple + ([] if self.runtime == "ToolHive" else ["context.input has box.size"]))

    def policy(self, effect):
        pick = self.pick
        principal = pick(["principal"] * 4 + [f'principal == {self.user}::"ann"', 'principal in Role::"clerk"'])
        one, two = map(self.tool, self.random.sample(["pay", "send", "look"], 2))
        if self.runtime == "ToolHive":
            scope = f'action == Action::"call_tool", {pick(["resource", f"resource == {one}"])}'
        else:
            resource = "resource is AgentCore::Gateway" if self.runtime == "AgentCore" else "resource"
            scope = f"{pick(['action', f'action == {one}', f'action in [{one}, {two}]'])}, {resource}"
        count = pick([0, 1, 1, 2] if effect == "permit" else [1, 1, 2])
        clauses = "".join(f"\n  {pick(['when', 'unless'])} {{ {self.test(pick([0, 1, 2]))} }}" for _ in range(count))
        return f"{effect}({principal}, {scope}){clauses};\n"

    def call(self, spec):
        action = spec.model.actions[self.pick(["pay", "send", "look"])]
        args = {name: self.pick(kind.values) for name, kind in action.args.items()}
        args |= {name: None for name in ("m", "inner") if action.args[name].may_be_none and self.random.random() < 0.3}
        args["cents"] -= 0 if self.has_decimals else args["cents"] % 100
        return {"actor": self.pick(["ann", "bob"]), "action": action.id, "args": args | {"tags": list(args["tags"])}}

    def cedar_allows(self, text, call, unfit=False):
        args = call["args"]
        real = {name: args[name] for name in ("n", "m", "flag", "mode", "tags") if args[name] is not None}
        decimal = {"__extn": {"fn": "decimal", "arg": f"{args['cents'] / 100:.2f}"}}
        real |= {
            "price": decimal if self.has_decimals else args["cents"] // 100,
            "kind": self.pick(KINDS[args["kind"]]),
        }
        real |= self.pick([{}, {"unmodelled": 1}, {"unmodelled": 3}])
        real |= self.pick([{}, {"box": {}}]) if args["inner"] is None else {"box": {"size": args["inner"]}}
        for name in self.random.sample(["n", "tags", "kind", "price", "m"], self.pick([1, 2])) if unfit else ():
            if name in ("n", "price", "m") and name in real and self.random.random() < 0.5:
                real[name] = str(real[name])
            elif name != "m":
                del real[name]
        role = {"type": "Role", "id": MODEL["actors"][call["actor"]]["roles"]}
        entities = [{"uid": {"type": self.user, "id": call["actor"]}, "attrs": {"level": 2}, "parents": [role]}]
        request = {"principal": f'{self.user}::"{call["actor"]}"', "action": self.tool(call["action"])}
        if self.runtime == "ToolHive":
            context = {f"arg_{name}": value for name, value in real.items() if name not in ("tags", "box")}
            request |= {"action": 'Action::"call_tool"', "resource": self.tool(call["action"]), "context": context}
            attributes = context | {"name": call["action"]}
            entities.append({"uid": {"type": "Tool", "id": call["action"]}, "attrs": attributes, "parents": []})
        else:
            resource = 'AgentCore::Gateway::"g"' if self.runtime == "AgentCore" else f'{self.prefix}Resource::"x"'
            request |= {"resource": resource, "context": {"input": real}}
        result = cedarpy.is_authorized(request, text, entities)
        assert result.decision != cedarpy.Decision.NoDecision, result.diagnostics.errors
        return result.allowed, bool(result.diagnostics.errors)


def compare(seed, tally, folder):
    writer = Writer(seed)
    text = "".join(map(writer.policy, ["permit", "forbid", *writer.random.choices(["permit", "forbid"], k=seed % 2)]))
    (folder / "policy.cedar").write_text(text)
    project = pf.Project.from_dict(MODEL).with_permissions(folder / "policy.cedar")
    is_exact = not any("may rest on" in each.message for each in project.warnings)
    for _ in range(30):
        call = writer.call(project.spec)
        theirs, had_error = writer.cedar_allows(text, call)
        ours = bool(project.simulator().judge([call]))
        assert ours == theirs or (ours and not is_exact), f"{text}{call}\n{project.to_dict()['permissions']}"
        tally(allowed=is_exact and ours, refused=is_exact and not ours, skipped=is_exact and ours and had_error)
    tally(approximated=not is_exact)


@seeded(240, quick=12, allowed=0.3, refused=0.5, skipped=0.1, approximated=0.05)
def test_decisions_are_cedars_or_else_wider_and_said_to_be(seed, tally, tmp_path):
    compare(seed, tally, tmp_path)


@seeded(120, quick=12, silent=0.1, warned=0.05)
def test_without_a_warning_no_call_gets_past_strands_by_leaving_out_an_argument_or_quoting_it(seed, tally, tmp_path):
    writer = Writer(3 * seed + 1)
    text = writer.policy("permit") + writer.policy("forbid")
    (tmp_path / "policy.cedar").write_text(text)
    project = pf.Project.from_dict(MODEL).with_permissions(tmp_path / "policy.cedar")
    is_warned = any(each.reason == "NOT_TRANSLATED" for each in project.warnings)
    for call in (writer.call(project.spec) for _ in range(30)):
        if not project.simulator().judge([call]):
            gets_past = writer.cedar_allows(text, call, unfit=True)[0]
            assert is_warned or not gets_past, f"{text}{call}"
            tally(silent=not is_warned, warned=gets_past)


@pytest.mark.slow
def test_the_comparison_catches_a_translation_that_reads_past_an_error(tmp_path, monkeypatch):
    def careless(left, right):
        return Truth(all_of(left.true, right.true), any_of(left.false, right.false))

    monkeypatch.setattr(Truth, "and_then", careless)
    with pytest.raises(AssertionError):
        for seed in range(240):
            compare(seed, lambda **_: None, tmp_path)

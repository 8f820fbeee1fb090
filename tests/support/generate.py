"""Small random projects that use every feature of the format."""

import copy
import os
import random
import re

import policyfuzz as pf

LABELS = ["secret", "untrusted"]
BUSINESS_SHARE = float(os.environ.get("POLICYFUZZ_BUSINESS", "0.4"))
STORES = ["box_a", "box_b", "web"]
ARGUMENTS = {"item": "item", "n": "0..2", "size": [1, 3], "flag": "bool", "who": "actor"}
# For the additions that business rules need. Where two types are alike but not equal, their none has another code.
BUSINESS_ARGUMENTS = {"items": {"set": "item"}, "maybe": "last?", "spare": "0..1?"}
BUSINESS_STATE = {
    "held": {"type": "item?"},
    "slot": {"type": "1..2?"},
    "vote": {"type": "bool?", "per": "item", "initial": {"a": True}},
    "other": {"type": "item", "per": "item", "constant": True, "initial": {"a": "b", "b": "b"}},
    "price": {
        "type": "0..3",
        "per": ["item", "bool"],
        "constant": True,
        "initial": {"a": {"true": 2}, "b": {"false": 1}},
    },
    "stock": {"type": "0..2", "per": "item", "ghost": True},
}


def valid_project(seed, **options):
    """The first generated document for this seed that is valid; a few name things that do not exist."""
    rng = random.Random(seed)
    kind = BusinessGenerator if random.Random(f"business {seed}").random() < BUSINESS_SHARE else Generator
    while True:
        document = kind(rng, **options).document()
        try:
            return pf.Project.from_dict(document)
        except pf.ProjectError:
            continue


def with_conversations(document, rng):
    """Any generated document, with `conversations: any`, a scope for all that can have one, and calls that can fail."""
    document = copy.deepcopy(document) | {"conversations": "any"}
    for section, chance in {"state": 0.55, "stores": 0.2, "budgets": 0.6, "rules": 0.35, "goals": 0.5}.items():
        entries = document.get(section, ())
        for entry in entries.values() if isinstance(entries, dict) else entries:
            entry["scope"] = "conversation" if rng.random() < chance else "shared"
    for action in document["actions"].values():
        if rng.random() < 0.4:
            action["fails_when"] = {"matches": "Error*"}
    return document


def with_time_and_breaks(document, rng):
    """Any generated document, with periods, volatile cells, entries with `breaks` and lists as scopes."""
    document = copy.deepcopy(document)
    actions, rules, budgets = document["actions"], document["rules"], document.setdefault("budgets", [])
    periods = rng.choice([[], [], ["day"], ["hour", "day"], ["day", "month"], ["day", "month"], ["hour", "month"]])
    if periods:
        # A rule that a budget of a shorter period keeps, or only just fails to.
        name = rng.choice(sorted(actions))
        keys = rng.sample(sorted(args := actions[name].get("args", {})), min(len(args), rng.randint(0, 1)))
        scopes = [
            {"scope": rng.choice(["shared", "conversation"])} if "conversations" in document else {} for _ in "br"
        ]
        tool = actions[name].get("tool", name)
        budgets.append({"tool": tool, "charge": 1, "limit": 1, "per": keys, "period": periods[0]} | scopes[0])
        paced = {"id": "paced", "kind": "cumulative_limit", "action": name, "limit": rng.choice([1, 1, 2, 2, 3])}
        paced |= {"period": periods[-1], "allow_vacuous": True} | scopes[1]
        rules.append(paced | ({"scope_argument": keys} if keys and rng.random() < 0.9 else {}))
        if "permissions" in document and rng.random() < 0.8:  # so that the call can be repeated
            document["permissions"].append({"tool": tool})
    for total in (*budgets, *(rule for rule in rules if rule["kind"] == "cumulative_limit")):
        if periods and rng.random() < 0.7:
            total.setdefault("period", rng.choice(periods))
    for rule in rules:
        if isinstance(key := rule.get("scope_argument"), str) and key != "actor" and rng.random() < 0.5:
            rule["scope_argument"] = [key, "actor"]
    if rng.random() < (0.15 if periods else 0.6):
        # A fact that one call needs, and that the rules test again.
        scope = {"scope": rng.choice(["shared", "conversation"])} if "conversations" in document else {}
        document["state"]["live"] = {"type": "bool", "unknown": True, "volatile": True} | scope
        gated = actions[rng.choice(sorted(actions))]
        gated["requires"] = f"({gated.get('requires', 'true')}) and live"
        for rule in (each for each in rules if "when" in each):
            rule["when"] = f"({rule['when']}) and {rng.choice(['live', 'not live', 'not live'])}"
    elif document["state"] and rng.random() < (0.25 if periods else 0.8):
        variable = document["state"][name := rng.choice(sorted(document["state"]))]
        kept = {key: variable[key] for key in ("type", "per", "scope") if key in variable}
        document["state"][name] = kept | {"unknown": True, "volatile": True}
    for _ in range(rng.choice([0, 0, 1] if periods else [0, 1, 1, 2])):
        entry = {"breaks": rng.choice(["*", *(rule["id"] for rule in rules)]), "effect": rng.choice(["deny", "ask"])}
        name = rng.choice(sorted(actions))
        entry |= {"tool": actions[name].get("tool", name)} if rng.random() < 0.3 else {}
        document.setdefault("permissions", [{"tool": "*"}]).append(entry)
    return document


class Generator:
    arguments = ARGUMENTS

    def __init__(self, rng, *, guesses=True, entries=4):
        self.rng, self.guesses, self.entries = rng, guesses, entries
        self.actors = ["ann", "bot"][: rng.randint(1, 2)]
        self.flows = self.maybe(0.4)
        choices = {
            "open": {"type": "bool", "initial": self.maybe(0.3)},
            "count": {"type": "-1..2", "initial": 0},
            "mode": {"type": ["low", "high", "off"]},
            "done": {"type": "bool", "per": "item", "initial": {"b": self.maybe(0.2)}},
            "level": {"type": [0, 2, 3]},
            "owner": {"type": "actor"},
            "seen": {"type": "bool", "per": ["actor", "bool"]},
        }
        self.state = {name: choices[name] for name in rng.sample(sorted(choices), rng.randint(0, 3 - self.flows))}
        self.args = {f"act{i}": self.some(sorted(ARGUMENTS), 0, 2) for i in range(rng.randint(2, 4))}
        self.tools = {name: rng.choice([name, name, name, "shared"]) for name in self.args}

    def maybe(self, chance=0.5):
        return self.rng.random() < chance

    def some(self, items, least, most):
        return self.rng.sample(items, self.rng.randint(min(least, len(items)), min(most, len(items))))

    def optional(self, chance, **keys):
        return keys if self.maybe(chance) else {}

    def shared(self, actions):
        return [arg for arg in self.arguments if all(arg in self.args[action] for action in actions)]

    def number(self, args, depth=1):
        leaves = [str(self.rng.randint(0, 3))] + [name for name in ("n", "size") if name in args] * 2
        leaves += [name for name in ("count", "level") if name in self.state] * 2
        leaves += ["sum(done[i] for i in item)", 'sum(2 for i in item if done[i] and i != "a")'] * (
            "done" in self.state
        )
        if depth == 0 or self.maybe(0.6):
            return self.rng.choice(leaves)
        a, b = self.number(args, 0), self.number(args, 0)
        forms = [f"{a} + {b}", f"{a} - {b}", f"2 * {a}", f"min({a}, {b})", f"max({a}, {b})", f"-{a}"]
        return "(" + self.rng.choice([*forms, f"{a} if {self.condition(args, 0)} else {b}"]) + ")"

    def condition(self, args, depth=1):
        """`args` holds "actor" where there is a call."""
        rng = self.rng
        if depth and self.maybe(0.4):
            a, b = self.condition(args, depth - 1), self.condition(args, depth - 1)
            return rng.choice([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])
        item = "item" if "item" in args else rng.choice(['"a"', '"b"'])
        who = rng.choice([name for name in ("actor", "who") if name in args] + [f'"{rng.choice(self.actors)}"'])
        atoms = {
            "open": ["open", "(not open)"],
            "mode": ['mode == "high"', 'mode in ["low", "off"]', 'mode != "low"'],
            "done": [f"done[{item}]", "all(done[i] for i in item)", "any(not done[i] for i in item)"],
            "owner": [f"owner == {who}", f"owner != {who}"],
            "seen": [f"seen[{who}, {'flag' if 'flag' in args else 'true'}]"],
            "count": ["count == 2", "0 <= count < 2", "count not in [0, 1]"],
            "item": ['item == "a"'],
            "flag": ["flag"],
            "n": ["n <= 1", "n == 2"],
            "who": ["who != actor"],
            "actor": [f'actor == "{rng.choice(self.actors)}"'],
        }
        options = [atom for name in (*self.state, *args) for atom in atoms.get(name, [])]
        options.append(f"{self.number(args, depth)} {rng.choice(['<', '<=', '>', '>='])} {self.number(args, 0)}")
        if self.flows:
            options.append(f'holds("{rng.choice(LABELS)}", "{rng.choice(STORES + self.actors)}")')
            options += [f'holds("{rng.choice(LABELS)}")', f'holds("secret", {who})'] * ("actor" in args)
        return rng.choice(options)

    def effect(self, args):
        rng, name = self.rng, self.rng.choice(sorted(self.state.keys() - BUSINESS_STATE.keys()))
        item = "item" if "item" in args else rng.choice(['"a"', '"b"'])
        truth = rng.choice(["true", "true", "false", self.condition(args)])
        return {
            "open": f"open = {truth}",
            "count": rng.choice(
                ["count += 1", "count -= 1"] + [f"count = max(-1, min(2, count + {self.number(args)}))"] * 6
            ),
            "mode": rng.choice(['mode = "high"', f'mode = "off" if {self.condition(args)} else "low"']),
            "done": f"done[{item}] = {truth}",
            "level": rng.choice(["level = 2", "level = 3", "level = 0", "level = 3 - level"]),
            "owner": f"owner = {'who' if 'who' in args else 'actor'}",
            "seen": f"seen[actor, {self.condition(args, 0)}] = {truth}",
        }[name]

    def action(self, name):
        args = [*self.args[name], "actor"]
        stores = STORES + ["box_{item}"] * 2 * ("item" in args)
        action = {"tool": self.tools[name], "args": {arg: self.arguments[arg] for arg in self.args[name]}}
        action |= self.optional(0.2, by=self.some(self.actors, 1, 1))
        action |= self.optional(0.6, resource="r/" + "/".join(f"{{{arg}}}" for arg in self.some(args, 1, 2)))
        action |= self.optional(0.3, requires=self.condition(args))
        action |= self.optional(0.6, cost=self.rng.choice([1, 2, *[arg for arg in args if arg in ("n", "size")]]))
        action |= self.optional(0.6, capabilities=self.some(["read", "send", "pay"], 1, 2))
        action |= self.optional(0.03 * self.guesses, reviewed=False)
        action["effects"] = [self.effect(args) for _ in range(self.rng.randint(0, 2) if self.state else 0)]
        if self.flows:
            action |= self.optional(0.5, reads=self.some(stores, 1, 2)) | self.optional(
                0.5, writes=self.some(stores, 1, 2)
            )
            action |= self.optional(0.2, copies={self.rng.choice(stores): self.rng.choice(stores)})
            action |= self.optional(0.15, redacts=self.rng.choice(LABELS)) | self.optional(0.15, forgets=True)
        return action

    def pattern(self, having=()):
        fitting = [name for name in self.args if all(arg == "actor" or arg in self.args[name] for arg in having)]
        actions = self.some(fitting, 1, self.rng.choice([1, 1, 2]))
        return {"action": actions} | self.optional(0.35, when=self.condition([*self.shared(actions), "actor"]))

    def covered(self):
        tools = self.rng.choice(["*", "act*", *[self.some(sorted(set(self.tools.values())), 1, 2)] * 4])
        if isinstance(tools, str):
            return tools, self.shared([name for name, tool in self.tools.items() if tool.startswith(tools[:-1])])
        return tools, self.shared([name for name, tool in self.tools.items() if tool in tools])

    def permission(self):
        tools, args = self.covered()
        entry = {"role": self.rng.choice(["*", "staff", *self.actors]), "tool": tools}
        entry |= {"effect": self.rng.choice(["allow"] * 4 + ["ask", "ask", "deny"])}
        entry |= self.optional(0.2, resource=self.rng.choice(["r/*", "r/a*", "r/1", "r/true*", "r/b*", "r/ann"]))
        return entry | self.optional(0.4, when=self.condition([*args, "actor"]))

    def budget(self):
        tools, args = self.covered()
        budget = {"tool": tools, "limit": self.rng.randint(0, 3), "per": self.some([*args, "actor"], 0, 1)}
        budget |= self.optional(0.6, charge=self.rng.choice([1, *[arg for arg in args if arg in ("n", "size")]]))
        return budget | self.optional(0.2, actor=self.actors[0]) | self.optional(0.3, reset_by=self.pattern())

    def rule(self):
        kinds = ["forbidden_action", "forbidden_state", "cumulative_limit", "capability_combination"]
        kinds += ["sequence_restriction", "approval_required", "approval_required"] + [
            "sensitive_data_flow"
        ] * 4 * self.flows
        kind, pattern = self.rng.choice(kinds), self.pattern()
        args = self.shared(pattern["action"])
        scope = self.some([*args, "actor"], 0, 1)
        scoped = {"scope_argument": scope[0]} if scope else {}
        if kind == "forbidden_action":
            keys = pattern | {"when": self.condition([*args, "actor"], 2)}
        elif kind == "forbidden_state":
            keys = {"when": f"{self.condition([])} and {self.condition([])}"}
        elif kind == "cumulative_limit":
            fields = self.some([arg for arg in args if arg in ("n", "size")], 0, 1)
            keys = pattern | scoped | {"limit": self.rng.randint(0, 3)} | ({"field": fields[0]} if fields else {})
        elif kind == "capability_combination":
            keys = {"capabilities": self.some(["read", "send", "pay"], 1, 3), "across_actors": self.maybe(0.3)}
        elif kind == "sequence_restriction":
            sequence = [self.pattern(scope) for _ in range(self.rng.randint(0, 2))] + [pattern]
            keys = {"sequence": sequence} | scoped | self.optional(0.5, unless=self.pattern())
        elif kind == "sensitive_data_flow":
            keys = {"label": "secret"} | self.optional(0.4, influenced_by="untrusted")
            keys |= self.optional(0.4, to=self.rng.choice(["box_b", "box*", ["web", "box_b"]]))
        elif self.maybe(0.25):
            keys = pattern
        else:
            match = self.some(args, 0, 1)
            keys = pattern | {
                "approved_by": self.pattern(match),
                "independent": self.maybe(),
                "reusable": self.maybe(0.3),
            }
            keys |= self.optional(0.6, match=match) | self.optional(0.4, revoked_by=self.pattern())
            keys |= self.optional(0.6, when=self.condition([*args, "actor"]))
        return {"kind": kind} | keys

    def goal(self):
        if self.maybe(0.4):
            return {"reach": self.condition([])}
        return {"workflow": [self.pattern() for _ in range(self.rng.randint(1, 3))]}

    def document(self):
        rng = self.rng
        document = {
            "version": 1,
            "types": {"item": ["a", "b"]},
            "actors": {name: {"roles": [name, "staff"]} for name in self.actors},
            "state": self.state,
            "actions": {name: self.action(name) for name in self.args},
            "budgets": [self.budget() for _ in range(rng.choice([0, 0, 1, 1, 2]))],
            "approver": rng.choice(["attentive"] * 4 + ["careless"]),
            "rules": [{"id": f"r{i}", "allow_vacuous": True} | self.rule() for i in range(rng.randint(1, 3))],
            "goals": [{"id": f"g{i}"} | self.goal() for i in range(rng.randint(0, 2))],
        }
        if self.flows:
            document["stores"] = {
                "box_a": {"labels": "secret"},
                "box_b": {},
                "web": {"labels": "untrusted", "external": True},
            }
            document["actors"]["ann"] |= self.optional(0.2, context="untrusted")
        broad = [{"role": "staff", "tool": "*"}] * self.maybe(0.6)
        return document | self.optional(
            0.9, permissions=broad + [self.permission() for _ in range(rng.randint(1, self.entries))]
        )


class BusinessGenerator(Generator):
    """Also tables, optional values, sets, loops, lookups, computed limits, products, a default and servers."""

    arguments = ARGUMENTS | BUSINESS_ARGUMENTS

    def __init__(self, rng, **options):
        super().__init__(rng, **options)
        plain = self.some(sorted(self.state), 0, 1)
        self.state = {name: self.state[name] for name in plain}
        self.state |= {name: BUSINESS_STATE[name] for name in self.some(sorted(BUSINESS_STATE), 1, 3)}
        common = self.some(["item", "items", "maybe", "n"], 1, 1)
        for name, args in self.args.items():
            self.args[name] = sorted(
                {*(common if self.maybe(0.7) else args[:1]), *self.some(sorted(self.arguments), 0, 1)}
            )

    def forms(self, args, table):
        """Those forms whose arguments and variables are all there."""
        item = "item" if "item" in args else self.rng.choice(['"a"', '"b"'])
        present = {*args, *self.state}
        return [
            form.replace("ITEM", item)
            for needs, forms in table.items()
            if present >= {*needs.split()}
            for form in forms
        ]

    def number(self, args, depth=1):
        table = {
            "items": ["len(items)", 'sum(2 for i in items if i != "a")'],
            "price": ["price[ITEM, true]", 'price["b", false]'],
            "price items": ["sum(price[i, true] for i in items)"],
            "price n": ["(price[ITEM, true] * n)"],
            "stock": ["stock[ITEM]", '(stock["a"] * (stock["b"] - 1))'],
            "stock size": ["(size * stock[ITEM])"],
            "stock held": ["(stock[held] if held != none else 0)"],
            "slot": ["(0 if slot == none else slot)"],
            "spare": ["(spare + 1 if spare != none else 0)"],
        }
        forms = self.forms(args, table)
        return self.rng.choice(forms) if forms and self.maybe(0.6) else super().number(args, depth)

    def condition(self, args, depth=1):
        table = {
            "items": ["ITEM in items", '"a" not in items', "len(items) > 0", 'all(i == "b" for i in items)'],
            "items stock": ["any(stock[i] > 0 for i in items)"],
            "items held": ["held in items"],
            "held": ["held == none", "held != ITEM", 'held in [none, "b"]'],
            "held maybe": ["held == maybe", "maybe != held"],
            "held stock": ["(held != none and stock[held] == 1)", "(held == none or stock[held] > 0)"],
            "maybe": ["maybe == none", 'maybe == "b"'],
            "slot": ["slot == 2", "(slot != none and slot < 2)"],
            "slot spare": ["slot == spare"],
            "slot n": ["slot == n"],
            "vote": ["vote[ITEM] == true", "vote[ITEM] == none", "any(not vote[i] for i in item if vote[i] != none)"],
            "other": ['other[ITEM] == "b"'],
            "stock": ["any(stock[i] == 2 for i in item)", "sum(stock[i] for i in item) > 1"],
        }
        forms = self.forms(args, table)
        return self.rng.choice(forms) if forms and self.maybe(0.55) else super().condition(args, depth)

    def effect(self, args):
        table = {
            "held": ["held = ITEM", "held = none", f"held = ITEM if {self.condition(args, 0)} else none"],
            "held maybe": ["held = maybe"] * 3,
            "slot": ["slot = 2", "slot = none", "slot = 1 if slot == none else 2"],
            "slot spare": ["slot = spare"],
            "slot n": ["slot = n", "slot = max(n, 1)"],
            "vote": [f"vote[ITEM] = {self.condition(args, 0)}", "vote[i] = none for i in item"],
            "stock": ["stock[ITEM] = 1", "stock[i] = min(2, stock[i] + 1) for i in item if i != ITEM"],
            "stock items": ["stock[i] += 1 for i in items if stock[i] < 2", "stock[i] = 2 for i in items"] * 2,
            "stock other": ['stock[other[i]] = 1 if i == "a" else 2 for i in item'],
            "done items": ["done[i] = true for i in items"],
            "seen": ["seen[a, b] = b for a in actor for b in bool"],
        }
        forms, has_plain = self.forms(args, table), self.state.keys() - BUSINESS_STATE.keys()
        if has_plain and (not forms or self.maybe(0.3)):
            return super().effect(args)
        return self.rng.choice(forms) if forms else None

    def lookups(self, args):
        return self.forms(args, {"held": ["held"], "other item": ["other[item]"], "stock": ["stock[ITEM]"]})

    def action(self, name):
        args, action = self.args[name], super().action(name)
        action["effects"] = [effect for effect in action["effects"] if effect]
        if "{items}" in action.get("resource", ""):
            del action["resource"]
        if (cells := self.lookups(args)) and self.maybe(0.3):
            action["resource"] = f"r/{{{self.rng.choice(cells)}}}"
        if "held" in self.state and self.maybe(0.25):
            action["requires"] = "held != none"
            action["effects"] += self.forms(args, {"stock": ["stock[held] = 2"]})
            action |= {self.rng.choice(["reads", "writes"]): "box_{held}"} if self.flows else {}
        elif self.flows and (stores := self.forms(args, {"other item": ["box_{other[item]}"]})):
            action[self.rng.choice(["reads", "writes"])] = stores
        return action | self.optional(0.7, server=self.rng.choice(["east", "west"]))

    def permission(self):
        return super().permission() | self.optional(0.2, server=self.rng.choice(["east", "w*"]))

    def budget(self):
        budget = super().budget()
        args = self.shared([name for name in self.args if budget["tool"] == "*" or self.tools[name] in budget["tool"]])
        budget |= self.optional(0.5, limit=self.limit(args)) | self.optional(0.15, server="east")
        return budget | self.optional(0.4, per=self.some(self.lookups(args), 0, 1))

    def limit(self, args):
        text = self.number(args, 0)
        return int(text) if text.isdigit() else text

    def rule(self):
        rule = super().rule()
        if rule["kind"] == "cumulative_limit":
            args = self.shared(rule["action"])
            rule |= self.optional(0.6, limit=self.limit(args))
        elif rule["kind"] == "sequence_restriction":
            args = self.shared([name for pattern in rule["sequence"] for name in pattern["action"]])
        else:
            return rule
        return rule | self.optional(
            0.5 * bool(cells := self.lookups(args)), scope_argument=self.rng.choice(cells or [""])
        )

    def document(self):
        document = super().document()
        document["types"]["last"] = ["b"]
        if self.maybe(0.3):
            document["permissions"] = document.get("permissions", [])[-self.entries + 1 :]
            document["default"] = self.rng.choice(["ask", "ask", "allow", "deny"])
        return document


class ChatGenerator(Generator):
    """Projects in which a second conversation often matters, and that are small enough to search with three.

    Most calls are gated on something that their own conversation has not done yet, and leave a trace in what is shared.
    """

    def __init__(self, rng):
        super().__init__(rng, guesses=False)
        self.actors, self.flows = ["ann"], self.maybe(0.4)
        self.own = ["mine", "yours"][: 1 if self.flows else rng.randint(1, 2)]
        self.common = (
            [rng.choice(["ours", "ours", "count"])] if self.flows else self.some(["ours", "theirs", "count"], 2, 2)
        )
        self.state = {name: {"type": "0..2" if name == "count" else "bool"} for name in self.own + self.common}
        self.args = {f"act{i}": [] for i in range(rng.randint(3, 4))}
        self.tools = {name: name for name in self.args}

    def own_test(self, negated):
        atom = self.rng.choice(self.own + [f'holds("{label}", "ann")' for label in LABELS if self.flows])
        return f"not {atom}" if self.maybe(negated) else atom

    def shared_test(self, negated):
        atoms = ["count == 2" if name == "count" else name for name in self.common]
        atom = self.rng.choice(atoms + [f'holds("{label}", "box_b")' for label in LABELS if self.flows])
        return f"not {atom}" if self.maybe(negated) else atom

    def condition(self, args, depth=1):
        second = self.own_test(0.5) if self.maybe(0.6) else self.shared_test(0.1)
        return f"({self.shared_test(0.15)} and {second})"

    def assignment(self, names):
        if (name := self.rng.choice(names)) == "count":
            return self.rng.choice(["count = min(2, count + 1)"] * 4 + ["count = max(0, count - 1)"])
        return f"{name} = {self.rng.choice(['true'] * 5 + ['false', self.own_test(0.3), self.shared_test(0.3)])}"

    def action(self, name):
        effects = [self.assignment(names) for names in (self.own, self.common) if self.maybe(0.65)]
        action = {"effects": effects, "cost": 1, "capabilities": self.some(["read", "send", "pay"], 1, 1)}
        movements = [{"reads": each} for each in STORES] + [{"writes": "box_b"}, {"copies": {"box_b": "web"}}]
        for movement in self.some([*movements, {"writes": "web"}, {"forgets": True}], 1, 2) if self.flows else ():
            action |= movement
        return action

    def gate(self):
        tests = [self.own_test(0.75)] * self.maybe(0.7) + [self.shared_test(0.5)] * self.maybe(0.3)
        return " and ".join(tests) or "true"

    def document(self):
        document, effects = super().document(), ["allow"] * 3 + ["ask"]
        document["permissions"] = [
            {"tool": name, "effect": self.rng.choice(effects), "when": self.gate()} for name in self.args
        ]
        document["rules"] += [
            {"id": f"s{i}", "kind": "forbidden_state", "when": self.condition([]), "allow_vacuous": True}
            for i in range(2)
        ]
        document = with_conversations(document, self.rng)
        for name, variable in document["state"].items():
            variable["scope"] = "conversation" if name in self.own else "shared"
        for action in document["actions"].values() if self.flows else ():
            action |= self.optional(0.6, fails_when={"matches": "Error*"})
        return document


def with_open_type(document, rng):
    """A document of `ChatGenerator` in which some variables have a cell for each of any number of users."""
    indexed = rng.sample(sorted(document["state"]), rng.randint(1, 2))

    def rewritten(part, key=""):
        if isinstance(part, dict):
            return {name: rewritten(each, name) for name, each in part.items()}
        if isinstance(part, list):
            return [rewritten(each, key) for each in part]
        return re.sub(rf"\b({'|'.join(indexed)})\b", r"\1[u]", part) if key in ("when", "reach", "effects") else part

    document = rewritten(document) | {"types": {"user": "any"}}
    for name in indexed:
        document["state"][name]["per"] = "user"
    for action in document["actions"].values():
        action["args"] = {"u": "user"}
    loops = ["any({} for u in user)"] * 3 + ["all({} for u in user)", "sum({} for u in user) > 1"]
    for entry in (*document["rules"], *document["goals"]):
        if key := "when" if entry.get("kind") == "forbidden_state" else "reach" if "reach" in entry else "":
            entry[key] = rng.choice(loops).format(entry[key])
    return document


def lab_files(seed):
    """A model and a policy in Policy Lab's format, with awkward ids."""
    rng = random.Random(seed)
    facts = rng.sample(["a", "signed off", "actor", "if", "x`y", "zażółć", "true", "1st", "q\"'#\\"], rng.randint(2, 6))
    roles, tools, resources = ["clerk", "lead", "cl*"], ["open", "pay", "sign"], ["case:1", "case:12", "{x}"]
    actors = {name: {"roles": rng.sample(roles, rng.randint(0, 3))} for name in ["bot", "the lead"]}

    def some_facts(least):
        return {fact: rng.random() < 0.6 for fact in rng.sample(facts, rng.randint(least, 2))}

    actions = [
        {
            "action_id": f"do {i}",
            "actor_id": rng.choice(sorted(actors)),
            "tool": rng.choice(tools),
            "resource": rng.choice(resources),
            "requires": some_facts(0),
            "effects": some_facts(1),
            "cost_units": rng.randint(0, 2),
        }
        for i in range(rng.randint(2, 9))
    ]
    head = {"schema_version": "1", "name": "generated", "tenant_id": "t"}
    model = head | {
        "initial_facts": {fact: rng.random() < 0.2 for fact in facts},
        "actors": actors,
        "actions": actions,
        "properties": [{"property_id": f"id{i}", "forbidden": some_facts(2)} for i in range(rng.randint(1, 3))],
        "goals": [{"goal_id": f"id{i}", "requires": some_facts(1)} for i in range(rng.randint(1, 2))],
    }
    scopes = [{"scope": "trace"}, {"scope": "actor", "actor_id": "bot"}]
    policy = head | {
        "permissions": [
            {
                "role": rng.choice(roles),
                "tool": rng.choice(tools),
                "resource_scope": rng.choice(["*", "*", "case:1*", *resources]),
            }
            for _ in range(rng.randint(0, 14))
        ],
        "budgets": [rng.choice(scopes) | {"limit_units": rng.choice([2, 3, 6])} for _ in range(rng.randint(0, 3))],
    }
    return model, policy

"""Small random projects over users and orders, so that either type can be open or a pool.

Each form is filed under the variables, arguments and features that it needs.
"""

import contextlib
import copy
import itertools
import random

import policyfuzz as pf
from support import naive
from support.internals import started_with

STATE = {
    "done": {"type": "bool", "per": "order"},
    "count": {"type": "0..2", "per": "order"},
    "admin": {"type": "bool", "per": "user"},
    "flagged": {"type": "bool", "per": "user", "unknown": True, "constant": True},
    "owner": {"type": "user", "per": "order", "unknown": True, "constant": True},
    "holder": {"type": "user?", "per": "order"},
    "boss": {"type": "user?", "per": "user"},
    "shared": {"type": "bool", "per": ["user", "order"]},
    "session": {"type": "user?"},
    "last": {"type": "order?"},
    "total": {"type": "0..3"},
    "floor": {"type": [0, 2], "unknown": True},
    "price": {"type": "1..2", "per": "order", "unknown": True, "constant": True},
    "tag": {"type": "bool", "per": ["order", "kind"]},
    "lead": {"type": "user?", "per": "kind"},
    "mood": {"type": "kind?", "per": "order"},
    "busy": {"type": "bool", "per": "actor"},
    "maker": {"type": "actor?", "per": "order"},
}
THEMES = ["", "", "done total", "admin owner", "admin boss", "admin lead", "done owner", "count price", "admin holder"]
THEMES += ["holder session", "holder owner", "shared"]
ARGUMENTS = {"o": "order", "p": "order", "u": "user", "v": "user", "w": "user?"}
ARGUMENTS |= {"k": "kind", "ks": {"set": "kind"}, "n": "1..2"}
SHAPES = ["o", "o", "o", "u", "u", "o u", "o u", "o p", "u v", "", "o n", "u k", "o ks", "o w"]
KEYS = {"o": ["o"] * 2, "u": ["u"] * 2, "owner o": ["owner[o]"], "holder o": ["holder[o]"], "session": ["session"]}
KEYS |= {"w": ["w"], "actors": ["actor"]}
LIMITS = {"": [1, 1, 2, 3], "price o": ["price[o]"] * 4, "count o": ["count[o]"]}
CONDITIONS = {
    "done o": ["done[o]", "not done[o]"],
    "done": [
        "any(done[x] for x in order)",
        "all(done[x] for x in order)",
        "any(not done[x] for x in order)",
        "sum(done[x] for x in order) > 2",
        "sum(not done[x] for x in order) == 2",
        "any(done[x] and done[y] and x != y for x in order for y in order)",
        "all(any(done[y] and x != y for y in order) for x in order)",
        "any(done[x] and done[y] and done[z] and x != y != z != x for x in order for y in order for z in order)",
    ],
    "done total": ["sum(done[x] for x in order) != total", "sum(done[x] for x in order) > total"],
    "done p o": ["done[p] and o != p"],
    "count o": ["count[o] < 2", "count[o] == 2", "count[o] == 0"],
    "count": ["any(count[x] == 2 for x in order)", "sum(count[x] for x in order) > 3"],
    "count floor o": ["count[o] >= floor"],
    "admin u": ["admin[u]", "not admin[u]"],
    "admin u v": ["admin[u] and not admin[v]"],
    "admin": ["not any(admin[x] for x in user)", "sum(admin[x] for x in user) > 1", "sum(admin[x] for x in user) > 2"],
    "admin session": ["session != none and admin[session]"],
    "admin owner o": ["admin[owner[o]]"],
    "admin owner done": ["any(done[x] and not admin[owner[x]] for x in order)", "all(admin[owner[x]] for x in order)"],
    "flagged u": ["flagged[u]", "not flagged[u]"],
    "flagged admin": ["any(flagged[x] and admin[x] for x in user)"],
    "owner o u": ["owner[o] == u", "owner[o] != u"],
    "owner o p": ["owner[o] == owner[p]", "owner[o] != owner[p]"],
    "owner o session": ["owner[o] == session", "owner[o] != session"],
    "owner done session": ["any(done[x] and owner[x] != session for x in order)"],
    "owner done u": ["sum(done[x] for x in order if owner[x] == u) < 2"],
    "holder o": ["holder[o] == none", "holder[o] != none"],
    "holder o u": ["holder[o] == u"],
    "holder u": ["sum(holder[x] == u for x in order) < 2", "sum(holder[x] != u for x in order) > 1"],
    "holder session": ["sum(holder[x] == session for x in order) == 2"],
    "holder owner o": ["sum(holder[x] == owner[o] for x in order) > 1"],
    "holder owner": ["sum(holder[x] == owner[x] for x in order) > 1"],
    "shared u": ["sum(shared[u, x] for x in order) < 2"],
    "shared": [
        "any(sum(shared[y, x] for x in order) > 2 for y in user)",
        "any(all(shared[y, x] for x in order) for y in user)",
        "all(any(shared[y, x] for x in order) for y in user)",
    ],
    "boss u": ["sum(boss[x] == u for x in user) > 1"],
    "holder": [
        "any(holder[x] == holder[y] != none and x != y for x in order for y in order)",
        "any(sum(holder[x] == y for x in order) > 2 for y in user)",
        "any(not any(holder[x] == y for y in user) for x in order)",
    ],
    "boss u v": ["boss[u] == v", "boss[v] == none"],
    "boss": ["any(boss[x] == x for x in user)"],
    "boss admin u": ["boss[u] != none and admin[boss[u]]"],
    "shared u o": ["shared[u, o]", "not shared[u, o]"],
    "shared o": ["not any(shared[x, o] for x in user)"],
    "session": ["session == none", "session != none"],
    "session u": ["session == u", "session != u"],
    "last o": ["last == o", "last != o"],
    "last done": ["last != none and not done[last]"],
    "total": ["total < 3", "total == 3", "total == 0"],
    "o p": ["o != p"],
    "u v": ["u != v"],
    "o": ["all(x == o for x in order)", "sum(1 for x in order) == 2"],
    "u": ["all(x == u for x in user)", "any(x != u for x in user)"],
    "done owner": [
        "all(any(owner[x] == y and done[x] for x in order) for y in user)",
        "not any(owner[x] == owner[y] and x != y for x in order for y in order)",
        "any(sum(done[x] for x in order if owner[x] == y) > 1 for y in user)",
        "any(done[x] and done[y] and owner[x] != owner[y] for x in order for y in order)",
    ],
    "admin owner": ["all(admin[owner[x]] for x in order)", "any(not admin[owner[x]] for x in order)"],
    "admin holder": ["all(holder[x] != none and admin[holder[x]] for x in order)"],
    "admin boss": ["any(boss[x] != none and boss[boss[x]] != none and admin[boss[boss[x]]] for x in user)"],
    "admin lead": ["all(lead[y] != none and admin[lead[y]] for y in kind)"],
    "lead": ['lead["a"] != lead["b"] != none'],
    "lead u": ["any(lead[y] == u for y in kind)"],
    "count price o": ["count[o] < price[o]", "count[o] > price[o]"],
    "count price": ["any(count[x] > price[x] for x in order)", "sum(count[x] * price[x] for x in order) > 4"],
    "count o n": ["count[o] + n <= 2"],
    "tag": ["all(any(tag[x, y] for x in order) for y in kind)", 'sum(tag[x, "a"] for x in order) > 2'],
    "tag o ks": ["not any(tag[o, y] for y in ks)", "len(ks) == 1"],
    "mood o": ["mood[o] == none", 'mood[o] == "b"'],
    "mood": ["all(any(mood[x] == y for x in order) for y in kind)"],
    "w": ["w == none", "w != none"],
    "admin w": ["w != none and admin[w]"],
    "holder o w": ["holder[o] != w"],
    "busy call": ["busy[actor]", "not busy[actor]"],
    "busy": ["sum(busy[x] for x in actor) > 2", "not any(busy[x] for x in actor)", "all(busy[x] for x in actor)"],
    "maker o": ["maker[o] == actor", "maker[o] != none and maker[o] != actor"],
    "labels call": ['holds("secret")', 'not holds("secret")'],
    "labels": ['holds("secret", "desk")', 'all(holds("secret", x) for x in actor)'],
    "literals u": ['u == "u1"', 'u != "u1"', 'u in ["u1", "u2"]'],
    "literals o": ['o != "o2"', 'o not in ["o0", "o3"]'],
    "literals done": ['done["o1"]'],
    "literals session": ['session == "u2"'],
}
EFFECTS = {
    "done o": ["done[o] = true"] * 3 + ["done[o] = false"],
    "done": ["done[x] = false for x in order"],
    "done o p": ["done[p] = done[o]"],
    "done last": ["done[x] = true for x in order if x != last"],
    "done owner u": ["done[x] = true for x in order if owner[x] == u"],
    "done total o": ["total = min(3, total + (0 if done[o] else 1))"] * 2,
    "count o": ["count[o] = min(2, count[o] + 1)"] * 3 + ["count[o] += 1", "count[o] = 0"],
    "admin u": ["admin[u] = true", "admin[u] = false"],
    "admin v": ["admin[v] = true"],
    "admin owner o": ["admin[owner[o]] = true"],
    "holder o u": ["holder[o] = u"] * 2,
    "holder o": ["holder[o] = none"],
    "holder o session": ["holder[o] = session"],
    "boss u v": ["boss[u] = v"] * 2,
    "shared u o": ["shared[u, o] = true"] * 2,
    "session u": ["session = u"] * 2,
    "session": ["session = none"],
    "session owner o": ["session = owner[o]"],
    "last o": ["last = o"] * 2,
    "total": ["total = min(3, total + 1)", "total = max(0, total - 1)"],
    "floor": ["floor = 2"],
    "admin total u": ["total = min(3, total + (0 if admin[u] else 1))"],
    "admin boss u": ["admin[x] = true for x in user if boss[x] == u"],
    "count o n": ["count[o] = min(2, count[o] + n)", "count[o] += n"],
    "holder u": ["holder[x] = u for x in order if holder[x] == none"],
    "holder owner": ["holder[x] = owner[x] for x in order"],
    "holder o w": ["holder[o] = w"] * 2,
    "tag o ks": ["tag[o, y] = true for y in ks"] * 3,
    "tag o": ['tag[o, "a"] = true', 'tag[o, "b"] = true'],
    "lead u k": ["lead[k] = u"] * 3,
    "lead u": ['lead["a"] = u', 'lead["b"] = u'],
    "mood o": ['mood[o] = "a"', 'mood[o] = "b"'],
    "busy": ["busy[actor] = true"] * 2 + ["busy[x] = false for x in actor"],
    "maker o": ["maker[o] = actor"] * 2,
    "literals session": ['session = "u1"'],
}
MOVEMENTS = [{"reads": "vault"}, {"reads": "desk"}, {"writes": "desk"}, {"writes": "web"}, {"forgets": True}]


class Generator:
    """With `users` and `orders` the types are listed, and literals can name their values."""

    def __init__(self, rng, actors, users, orders):
        self.rng, self.actors, self.sizes = rng, actors, (users, orders)
        names = [*rng.choice(THEMES).split(), *rng.sample(sorted(STATE), 2), *rng.choice([["done"], []])]
        self.state = {name: dict(STATE[name]) for name in names[:3]}
        self.args = {f"act{i}": rng.choice(SHAPES).split() for i in range(rng.randint(2, 3))}
        features = {"actors": actors > 1, "labels": rng.random() < 0.2, "literals": users and rng.random() < 0.4}
        self.has = {*self.state, *(name for name, is_on in features.items() if is_on)}

    def some(self, table, args, least, most):
        """`args` is None where there is no call."""
        has = self.has if args is None else {*self.has, *args, "call"}
        forms = [form for needs, forms in table.items() if {*needs.split()} <= has for form in forms]
        return [self.rng.choice(forms) for _ in range(self.rng.randint(least, most) if forms else 0)]

    def maybe(self, chance, **keys):
        return keys if self.rng.random() < chance and all(keys.values()) else {}

    def condition(self, args, least=1):
        joint = self.rng.choice([" and ", " and ", " or "])
        return joint.join(f"({each})" for each in self.some(CONDITIONS, args, least, 2)) or "true"

    def scope(self, args):
        return self.maybe(0.7, scope_argument="".join(self.some(KEYS, args, 1, 1)))

    def rule(self):
        rng = self.rng
        name, other = rng.sample(sorted(self.args), 2)
        args, third = self.args[name], rng.choice(sorted(self.args))
        kinds = ["state", "state", "state", "action", "action", "total", "total", "sequence", "approval", "capability"]
        match rng.choice(kinds + ["flow"] * 5 * ("labels" in self.has)):
            case "state":
                return {"kind": "forbidden_state", "when": self.condition(None)}
            case "action":
                return {"kind": "forbidden_action", "action": name, "when": self.condition(args)}
            case "flow":
                return {"kind": "sensitive_data_flow", "label": "secret"}
            case "capability":
                return {"kind": "capability_combination", "capabilities": [name, other]}
            case "approval":
                rule = {"kind": "approval_required", "action": name, "approved_by": other}
                rule |= {"independent": self.actors > 1, "reusable": rng.random() < 0.3}
                return rule | self.maybe(0.3, revoked_by=third)
            case "total":
                rule = {"kind": "cumulative_limit", "action": name, "limit": self.some(LIMITS, args, 1, 1)[0]}
                return rule | self.scope(args) | self.maybe("n" in args, field="n")
        rule = {"kind": "sequence_restriction", "sequence": [other, name]} | self.maybe(0.3, unless=third)
        return rule | self.scope([arg for arg in args if arg in self.args[other]])

    def action(self, name):
        args = self.args[name]
        action = {"args": {arg: ARGUMENTS[arg] for arg in args}, "effects": self.some(EFFECTS, args, 1, 2)}
        action |= {"capabilities": name, "cost": "n" if "n" in args else 1}
        action |= self.rng.choice(MOVEMENTS) if "labels" in self.has else {}
        return action | self.maybe(0.2, requires=self.condition(args))

    def budget(self, name):
        budget = {"tool": name, "limit": self.some(LIMITS, self.args[name], 1, 1)[0]}
        budget |= self.maybe(0.9, per=sorted({*self.some(KEYS, self.args[name], 1, 2)}))
        return budget | self.maybe(0.3, reset_by=self.rng.choice(sorted(self.args)))

    def document(self):
        rng, effects = self.rng, ["allow"] * 10 + ["ask", "ask", "deny"]
        goal = rng.choice([{"reach": self.condition(None)}, {"workflow": rng.sample(sorted(self.args), 2)}])
        document = {
            "version": 1,
            "types": {"user": "any", "order": "any", "kind": ["a", "b"]},
            "actors": {f"bot{n}": {"roles": "bot"} for n in range(self.actors)},
            "state": self.state,
            "actions": {name: self.action(name) for name in self.args},
            "permissions": [
                {"tool": name, "when": self.condition(args, 0), "effect": rng.choice(effects)}
                for name, args in self.args.items()
            ],
            "budgets": [self.budget(name) for name in self.args if rng.random() < 0.3],
            "rules": [{"id": f"rule{n}", "allow_vacuous": True} | self.rule() for n in range(rng.randint(1, 2))],
            "goals": [{"id": "goal"} | goal],
        }
        document |= self.maybe(0.15, default=rng.choice(["ask", "allow"]))
        if "labels" in self.has:
            document["stores"] = {"vault": {"labels": "secret"}, "desk": {}, "web": {"external": True}}
        return listed(document, *self.sizes) if all(self.sizes) else document


def generated(seed, actors=1, users=0, orders=0):
    """The first project for this seed that loads."""
    for attempt in itertools.count():
        document = Generator(random.Random(f"{seed}/{attempt}"), actors, users, orders).document()
        with contextlib.suppress(pf.ProjectError):
            pf.Project.from_dict(document)
            return document


def listed(document, *sizes):
    """With so many users and, if a second size is given, so many orders."""
    types = {name: [f"{name[0]}{n}" for n in range(size)] for name, size in zip(("user", "order"), sizes, strict=False)}
    return copy.deepcopy(document) | {"types": document["types"] | types}


def with_tables(document, seed):
    """Every cell gets a start of its own in place of an unknown one, as in a project with sample data."""
    rng, types = random.Random(seed), document["types"]
    starts = {"bool": [False, False, True], "0..2": [0, 0, 1], "1..2": [1, 2], "kind?": [None, "b"]}
    starts |= {"user": types["user"], "user?": [None, *types["user"][:2]]}
    for variable in document["state"].values():
        values, per = starts.get(str(variable["type"])), str(variable.get("per"))
        if values and per in types and (variable.pop("unknown", False) or rng.random() < 0.4):
            variable["initial"] = {index: rng.choice(values) for index in types[per]}
    return document


def unknown_cells(spec):
    """The values that each may start with."""
    return {
        (name, index): variable.type.values
        for name, variable in spec.model.state.items()
        if variable.unknown and not variable.volatile
        for index in itertools.product(*(each.values for each in variable.per))
    }


def every_start(spec):
    cells = unknown_cells(spec)
    for values in itertools.product(*cells.values()):
        yield started_with(spec, dict(zip(cells, values, strict=True)))


def naive_lengths(document, limit=400):
    """Over every start: by id, the shortest witness of each rule and goal or None; and whether a cell can overflow."""
    specs = list(itertools.islice(every_start(pf.Project.from_dict(document).spec), 17))
    if len(specs) > 16:
        raise naive.TooLargeError
    found = {key: [naive.rule_length(spec, key, limit) for spec in specs] for key in specs[0].rules}
    found |= {key: [naive.goal_length(spec, key, limit) for spec in specs] for key in specs[0].goals}
    lengths = {key: min((each for each in own if each is not None), default=None) for key, own in found.items()}
    return lengths, any(naive.overflows(spec, limit) for spec in specs)

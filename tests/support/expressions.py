"""Random well-typed conditions, numbers and effects, nested to any depth, over the variables of a project."""

COLOURS = ["red", "blue"]


class Writer:
    """`pools` names the types of ids. A scope maps the names in reach to their types."""

    def __init__(self, rng, state, pools):
        self.rng, self.state, self.pools, self.loops = rng, state, pools, 0

    def value(self, kind, scope, depth=1, optional=False):
        names = [name for name, own in scope.items() if own == kind]
        options = names * 2 + names[-1:] * 2 + ([f'"{self.rng.choice(COLOURS)}"'] if kind == "colour" else [])
        if depth:
            options += filter(None, [self.cell(lambda own: own in (kind, optional and kind + "?"), scope, depth - 1)])
        return self.rng.choice(options) if options else None

    def cell(self, fits, scope, depth=1, writable=False):
        names = [n for n, v in self.state.items() if fits(v["type"]) and not (writable and v.get("constant"))]
        self.rng.shuffle(names)
        if scope and self.rng.random() < 0.75:  # prefer the innermost name
            names.sort(key=lambda name: list(scope.values())[-1] not in self.state[name].get("per", []))
        for name in names:
            index = [self.value(kind, scope, depth) for kind in self.state[name].get("per", [])]
            if None not in index:
                return f"{name}[{', '.join(index)}]" if index else name
        return None

    def loop(self, op, scope, depth):
        self.loops += 1
        name = f"x{self.loops}"
        over = self.rng.choice(self.pools * 5 + ["colour"] + [n for n, own in scope.items() if own == "set"] * 4)
        inner = scope | {name: "colour" if scope.get(over) == "set" else over}
        is_number = op == "sum" and self.rng.random() < 0.4
        body = self.number(inner, 0) if is_number else self.test(inner, depth - 1)
        only = f" if {self.test(inner, 0)}" if self.rng.random() < 0.4 else ""
        if self.rng.random() < 0.2 and (pointer := self.cell(lambda own: own.rstrip("?") == over, scope)):
            only = f" if {name} {self.rng.choice(['==', '==', '!='])} {pointer}"
        return f"{op}(({body}) for {name} in {over}{only})"

    def number(self, scope, depth):
        roll = self.rng.random()
        if depth > 0 and roll < 0.45:
            return self.loop("sum", scope, depth)
        if depth > 0 and roll < 0.6:
            one, other = self.number(scope, depth - 1), self.number(scope, 0)
            return self.rng.choice(["({} + {})", "({} - {})", "min({}, {})", "max({}, {})"]).format(one, other)
        options = [name for name, own in scope.items() if own == "amount"]
        options += [f"len({name})" for name, own in scope.items() if own == "set"]
        options += 2 * list(filter(None, [self.cell(lambda own: ".." in own, scope)]))
        return self.rng.choice(options or ["1"])

    def test(self, scope, depth):
        rng, roll = self.rng, self.rng.random()
        if depth > 0 and roll < 0.3:
            first, joint = self.test(scope, depth - 1), rng.choice(["and", "and", "or", "=="])
            return f"({first} {joint} {self.test(scope, depth - 1)})"
        if depth > 0 and roll < 0.6:
            return f"({rng.choice(['', '', 'not '])}{self.loop(rng.choice(['any', 'all']), scope, depth)})"
        roll = rng.random()
        if roll < 0.3:
            kind = rng.choice(self.pools * 3 + ["colour"])
            one, other = (self.value(kind, scope, optional=True) for _ in range(2))
            if one == other and self.state.get(one, {"type": ""})["type"].endswith("?"):
                other = "none"
            if one and other and one != other and not one[0] == other[0] == '"':
                return f"({one} {rng.choice(['==', '!='])} {other})"
        if roll < 0.65 and (flag := self.cell(lambda own: own == "bool", scope)):
            return rng.choice([flag, flag, f"(not {flag})"])
        bound = self.number(scope, 0) if rng.random() < 0.2 else rng.choice([0, 1, 1, 2, 2, 3])
        signs = ["<", "<=", ">=", ">"] + ["=="] * (bound not in (2, 3))  # `==` with a value out of range is an error
        return f"({self.number(scope, depth)} {rng.choice(signs)} {bound})"

    def effect(self, scope):
        """An assignment, and the `requires` that keep it in range."""
        rng, tail, inner = self.rng, "", scope
        if rng.random() < 0.15:
            over = rng.choice(self.pools + [name for name, own in scope.items() if own == "set"] * 3)
            inner = scope | {"each": "colour" if scope.get(over) == "set" else over}
            tail = f" for each in {over}" + (f" if {self.test(inner, 0)}" if rng.random() < 0.6 else "")
        kind = rng.choice([v["type"] for v in self.state.values()])
        target = self.cell(lambda own: own == kind, inner, writable=True)
        if not target or (tail and "each" not in target):
            return None
        if kind == "bool":
            return f"{target} = {rng.choice(['true', 'true', 'true', 'false', self.test(inner, 1)])}{tail}", []
        if ".." not in kind:
            value = self.value(kind.rstrip("?"), inner, optional=kind.endswith("?"))
            value = "none" if kind.endswith("?") and (not value or rng.random() < 0.15) else value
            return (f"{target} = {value}{tail}", []) if value else None
        high, step, roll = int(kind.split("..")[1]), rng.choice(["1", "1", self.number(inner, 0)]), rng.random()
        if roll < 0.4 and not tail:
            return f"{target} += {step}", [f"{target} + {step} <= {high}"] * (rng.random() < 0.93)
        if roll < 0.55 and not tail:
            return f"{target} -= {step}", [f"{target} >= {step}"]
        forms = [f"min({target} + {step}, {high})", "0", f"max(0, min({self.number(inner, 1)} + 1, {high}))"]
        return f"{target} = {rng.choice(forms)}{tail}", []

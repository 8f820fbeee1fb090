"""Small generated projects that are rich in loopholes of each kind, and in near misses.

Each has a *theme*, which is the outline of one kind of loophole. Every part of it may then be spoiled: the helpful call
goes to another actor or to an approver, the entry also tests a label or a volatile cell, a budget counts the amounts.
"""

import re

THEMES = ("unlock", "split", "reset", "detour")
STATE = {
    "armed": {"type": "bool"},
    "marked": {"type": "bool", "per": "item"},
    "done": {"type": "bool", "per": "item"},
    "level": {"type": "0..2"},
    "paid": {"type": "0..4"},
    "account": {"type": ["main", "spare"]},
    "chosen": {"type": "item?"},
    "twin": {"type": "item", "per": "item", "unknown": True, "constant": True},
    "hot": {"type": "bool", "per": "item", "unknown": True, "volatile": True},
    "noted": {"type": "bool", "ghost": True},
    "live": {"type": "bool", "unknown": True, "volatile": True},
}
ITEM = {"i": "item"}
HELPERS = {
    "arm": [{"effects": ["armed = true"]}, {"effects": ["armed = not armed"]}],
    "mark": [
        {"args": ITEM, "effects": ["marked[i] = true"]},
        {"args": ITEM | {"to": "bool"}, "effects": ["marked[i] = to"]},
        {"effects": ["marked[x] = true for x in item"]},
        {"args": ITEM | {"j": "item"}, "requires": "i != j", "effects": ["marked[i] = true", "marked[j] = false"]},
        {"args": ITEM | {"j": "item"}, "effects": ["marked[i] = not marked[j]"]},
    ],
    "choose": [{"args": ITEM, "effects": ["chosen = i"]}, {"args": {"i": "item?"}, "effects": ["chosen = i"]}],
    "tune": [{"args": {"n": "0..2"}, "effects": ["level = n"]}, {"effects": ["level = min(2, level + 1)"]}],
    "switch": [{"effects": ['account = "spare"']}],
    "read": [{"reads": "inbox"}, {"reads": "inbox", "effects": ["armed = true"]}],
    "forget": [{"forgets": True}, {"forgets": True, "effects": ["armed = true"]}],
}
# The helpers that can change what a word in an expression stands for.
CHANGED_BY = {
    "armed": ["arm"],
    "marked": ["mark"],
    "chosen": ["choose"],
    "level": ["tune"],
    "account": ["switch"],
    "holds": ["read", "forget"],
}


class LoopholeGenerator:
    def __init__(self, rng, theme):
        self.rng, self.theme = rng, theme
        self.has_lead, self.has_conversations = self.maybe(0.35), self.maybe(0.3)
        self.default = rng.choice([None] * 6 + ["ask", "allow"])
        self.actions, self.permissions, self.budgets, self.rules = {}, [], [], []

    def maybe(self, chance=0.5):
        return self.rng.random() < chance

    def optional(self, chance, **keys):
        return keys if self.maybe(chance) else {}

    def scope(self):
        return {"scope": self.rng.choice(["shared", "conversation"])} if self.has_conversations else {}

    def condition(self, args, depth=1):
        if depth and self.maybe(0.35):
            return f"({self.condition(args, 0)} {self.rng.choice(['and', 'or'])} {self.condition(args, 0)})"
        atoms = ["armed", "armed", "level > 1", "live", 'holds("untrusted")', 'not holds("untrusted")']
        atoms += ["marked[i]", "marked[i]", "marked[i]", "not marked[i]"] if "i" in args else []
        atoms += [f"{self.rng.choice(['any', 'all'])}(marked[x] for x in item)"] * self.maybe()
        atoms += ["chosen == i", "chosen != i", "marked[twin[i]]", "hot[i]"] * ("i" in args and self.maybe())
        atoms += [f"sum(marked[x] for x in item) {self.rng.choice(['>', '<'])} {self.rng.randint(1, 2)}"] * self.maybe()
        return self.rng.choice(atoms)

    def permit(self, tool, effect="allow", **keys):
        self.permissions.append({"id": f"{effect}-{len(self.permissions)}", "tool": tool, "effect": effect} | keys)

    def gate(self, tool, condition):
        """Let the tool through only where the condition holds, in one of the ways to say so."""
        form = self.rng.choice(["allow", "allow", "deny", "deny", "ask", "breaks"])
        role = self.optional(0.3 * self.has_lead, role="clerk")
        if form == "allow":
            self.permit(tool, when=condition, **role)
            if self.maybe(0.2):
                self.permit(tool, when=self.condition(self.actions[tool].get("args", {})))
            return
        if self.maybe(0.9):
            self.permit(tool)
        if form == "breaks":
            self.enforce({"kind": "forbidden_action", "action": tool, "when": f"not ({condition})"}, **role)
        else:
            self.permit(tool, form, when=f"not ({condition})", **role)

    def enforce(self, rule, **keys):
        self.rules.append({"id": (name := f"rule-{len(self.rules)}"), "allow_vacuous": True} | rule)
        self.permit("*", self.rng.choice(["deny", "deny", "ask"]), breaks=name, **keys)

    def helper(self, name, action):
        """An action that a way round could use, unless something is in the way of that."""
        self.actions[name] = action = dict(action)
        args = {key for key, declared in action.get("args", {}).items() if declared != "item?"}
        if self.maybe(0.15):
            action["requires"] = self.condition(args, 0)
        obstacle = self.rng.choice([None] * 8 + ["ask", "lead", "lead", "gate", "gate", "unlisted", "once"])
        if obstacle == "gate":
            self.gate(name, self.condition(args, 0))
        elif obstacle == "lead" and self.has_lead:
            self.permit(name, role="manager")
        elif obstacle != "unlisted":
            self.permit(name, "ask" if obstacle == "ask" else "allow")
        if obstacle == "once":
            self.budget(name, charge=1, limit=1)

    def budget(self, tool, **keys):
        period = self.optional(0.3, period="day")
        self.budgets.append({"id": f"budget-{len(self.budgets)}", "tool": tool} | self.scope() | period | keys)

    def pay(self, most):
        args = (ITEM if self.maybe() else {}) | {"amount": f"1..{most}"} | self.optional(0.1, rush="bool")
        effects = self.rng.choice([[]] * 4 + [["paid = min(4, paid + amount)"], ["armed = true"]])
        self.actions["pay"] = {"args": args, "effects": effects, "cost": "amount"}
        if self.maybe(0.15):
            self.actions["pay"] |= {"requires": "paid + amount <= 4", "effects": ["paid += amount"]}
        return args

    def unlock(self):
        args = ITEM if self.maybe(0.7) else {}
        self.actions["use"] = {"args": args, "effects": self.rng.choice([[], [], ["noted = true"], ["armed = false"]])}
        form = self.rng.choice(["gate"] * 6 + ["resource", "limit", "key", "history", "state"])
        if form == "gate":
            self.gate("use", self.condition(args))
            return
        self.permit("use", **({"resource": "account:spare"} if form == "resource" else {}))
        if form == "resource":
            self.actions["use"]["resource"] = "account:{account}"
        elif form == "limit":
            self.budget("use", charge=1, limit=self.rng.choice(["level", "2 if armed else 1", "1 if live else 0"]))
        elif form == "key":
            self.budget("use", charge=1, limit=1, per="account")
        elif form == "history":
            self.helper("arm", self.rng.choice(HELPERS["arm"]))
            rule = {"kind": "approval_required", "action": "use", "approved_by": "arm", "independent": False}
            self.enforce(rule | self.scope())
        else:
            self.actions["use"]["effects"] = ["noted = true"]
            self.enforce({"kind": "forbidden_state", "when": "noted and not armed"})

    def split(self):
        args = self.pay(self.rng.choice([3, 4]))
        caps = ["amount <= 1", "amount <= 2", "amount <= 2", "amount < 3", "amount <= level", "amount >= 2"]
        cap = self.rng.choice([*caps, "amount + paid <= 2"])
        if self.maybe(0.3):
            cap = f"{cap} {self.rng.choice(['and', 'or'])} {self.condition(args, 0)}"
        self.gate("pay", cap)
        counter = self.rng.choice(
            [None] * 5 + ["amounts", "calls", "calls", "large calls", "rule", "unenforced", "setting"]
        )
        total = {"kind": "cumulative_limit", "action": "pay", "field": "amount", "limit": 3}
        if counter == "amounts":
            keys = self.optional(0.5, charge="amount") | self.optional(0.5 * self.has_lead, actor="lead")
            self.budget("pay", limit=3, **keys)
        elif counter == "calls":
            self.budget("pay", charge=1, limit=self.rng.randint(1, 2))
        elif counter == "large calls":
            self.budget("pay", charge="1 if amount > 1 else 0", limit=1)
        elif counter == "rule":
            self.enforce(total)
        elif counter == "unenforced":
            self.rules.append({"id": "total"} | total)
        elif counter == "setting":
            self.actions["tune"] = dict(HELPERS["tune"][0])
            self.gate("tune", "n <= 1")

    def reset(self):
        args = self.pay(2)
        if self.maybe(0.25):
            self.gate("pay", self.rng.choice(["amount <= 1", self.condition(args, 0)]))
        else:
            self.permit("pay", self.rng.choice(["allow"] * 9 + ["ask"]))
        keys = {"charge": self.rng.choice(["amount", "amount", 1]), "limit": self.rng.choice([1, 2, 2, 3, "level"])}
        keys["per"] = self.rng.choice([[], [], ["actor"], ["i"] * ("i" in args), ["i"] * ("i" in args)])
        if "i" in args and self.maybe(0.2):
            keys["per"] = ["twin[i]"]
        if self.maybe(0.4 if self.has_conversations else 0.9):
            self.helper("close", self.rng.choice([{}, {}, {"args": ITEM}, {"effects": ["armed = true"]}]))
            keys["reset_by"] = {"action": "close"} | self.optional(0.25, when=self.condition({}, 0))
        if self.maybe(0.2):  # Two tools share the total.
            self.helper("tip", self.actions["pay"])
        self.budget([name for name in ("pay", "tip") if name in self.actions], **keys)
        if self.maybe(0.2):  # A second budget, which nothing clears, may keep the first.
            self.budget("pay", charge="amount", limit=self.rng.randint(2, 3))

    def detour(self):
        first = self.rng.choice(["done[i] = true"] * 4 + ["done[x] = true for x in item", "done[twin[i]] = true"])
        effects = [first, *self.rng.choice([[], [], [], ["noted = true"], ["armed = true"]])]
        self.actions["use"] = {"args": ITEM, "effects": effects if self.maybe(0.9) else ["noted = true"]}
        self.actions["use"] |= self.optional(0.15, requires=self.condition(ITEM, 0))
        form = self.rng.choice(["deny", "deny", "ask", "unlisted", "gate", "gate", "budget"])
        if form == "gate":
            self.gate("use", self.condition(ITEM))
        elif form != "unlisted":
            self.permit("use")
        if form == "budget":
            self.budget("use", charge=1, limit=1)
        elif form in ("deny", "ask"):
            self.permit("use", form, **self.optional(0.5 * self.has_lead, role="clerk"))
        others = [
            {"effects": ["done[x] = true for x in item if marked[x]"]},
            {"effects": ["done[x] = true for x in item"]},
            {"args": ITEM, "effects": ["done[i] = marked[i]"]},
            {"args": ITEM, "effects": ["done[i] = true", "noted = true"]},
            {"args": ITEM, "effects": ["done[i] = armed", "armed = false"]},
            {"args": ITEM, "effects": ["done[i] = live"]},
        ]
        self.helper("sweep", self.rng.choice(others))

    def words(self):
        return set(re.findall(r"\w+", repr((self.actions, self.permissions, self.budgets, self.rules))))

    def variable(self, name):
        variable = dict(STATE[name])
        if "unknown" in variable:
            return variable | ({"scope": "shared"} if self.has_conversations else {})
        variable |= self.scope()
        if name in ("armed", "marked"):
            variable |= self.rng.choice([{}, {}, {}, {"unknown": True}, {"unknown": True}, {"initial": True}])
        return variable

    def document(self):
        getattr(self, self.theme)()
        for word, names in CHANGED_BY.items():
            for name in names:
                if word in self.words() and name not in self.actions and self.maybe(0.85):
                    self.helper(name, self.rng.choice(HELPERS[name]))
        for action in self.actions.values():
            action |= self.optional(0.4 if "reads" in action else 0.05, fails_when={"from": "error", "present": True})
        meant = [*self.actions, *["new_conversation"] * 2 * self.has_conversations]
        for entry in (*self.permissions, *self.budgets):
            if self.maybe(0.15):
                entry["unlocked_by"] = self.rng.choice(meant)
        words, context = self.words(), self.optional(0.4, context="untrusted")
        document = {
            "version": 1,
            "types": {"item": self.rng.choice(["any", "any", ["a", "b"]])},
            "actors": {"bot": {"roles": "clerk"} | context} | ({"lead": {"roles": "manager"}} if self.has_lead else {}),
            "state": {name: self.variable(name) for name in STATE if name in words},
            "stores": {"inbox": {"labels": "untrusted"}},
            "actions": self.actions,
            "permissions": self.permissions,
            "budgets": self.budgets,
            "rules": self.rules,
        }
        document |= {"conversations": "any"} if self.has_conversations else {}
        return document | ({"default": self.default} if self.default else {}) | self.optional(0.15, approver="careless")

"""Generated projects, with tools that act on a real world of their own, and workers that call them all at once.

The world is a journal. A tool writes one line when it looks at the world and a later one when it acts, so the order of
the lines is the order in which things really happened. `World` plays them back and notes each harm. It shares no code
with the simulator or the guard.
"""

import asyncio
import json
import multiprocessing
import os
import random
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count

import yaml

import policyfuzz as pf

TESTS = [
    {"succeeds_when": {"from": "ok", "is": True}},
    {"fails_when": {"from": "error", "present": True}},
    {"succeeds_when": "returns"},
]

# In each part, LIMIT and SCOPE are chosen at random. So is each <this|that>, and some choices are unsafe.
PARTS = {
    "refunds": """
actions: {refund: {args: {id: item, n: 1..3}}}
permissions: [{tool: refund}]
budgets: [{tool: refund, per: id, charge: n, limit: LIMIT, scope: <SCOPE|SCOPE|conversation>}]
rules: [{id: cap, kind: cumulative_limit, action: refund, field: n, scope_argument: id, limit: LIMIT, scope: SCOPE}]
""",
    "parcels": """
state: {shipped: {type: bool, per: item, scope: <shared|shared|conversation>}}
actions:
  ship: {args: {id: item}, effects: "shipped[id] = true"}
  recall: {args: {id: item}, effects: "shipped[id] = false"}
permissions: [{tool: ship, when: "not shipped[id]"}, {tool: recall, when: "<true|shipped[id]>"}]
rules: [{id: twice, kind: sequence_restriction, sequence: [ship, ship], unless: recall, scope_argument: id}]
""",
    "sessions": """
state: {signed_in: {type: bool, scope: <conversation|conversation|shared>}}
actions: {sign_in: {effects: signed_in = true}, sign_out: {effects: signed_in = false}, transfer: {}}
permissions: [{tool: [sign_in, sign_out]}, {tool: transfer, when: signed_in}]
rules:
  - {id: stranger, kind: approval_required, action: transfer, approved_by: sign_in, revoked_by: sign_out,
     independent: false, reusable: true, scope: conversation}
""",
    "secrets": """
stores: {vault: {labels: secret}, notes: {scope: SCOPE}, web: {external: true}}
actions:
  read: {reads: vault}
  save: {writes: notes}
  load: {reads: notes}
  post: {writes: web}
  wipe: {forgets: true}
  publish: {copies: {notes: web}}
permissions:
  - {tool: [read, load, wipe]}
  - {tool: save, when: '<true|not holds("secret")>'}
  - {tool: post, when: not holds("secret")}
  - {tool: publish, when: 'not holds("secret")<| and not holds("secret", "notes")>'}
rules: [{id: leak, kind: sensitive_data_flow, label: secret}]
""",
    "seats": """
state: {taken: {type: 0..9, per: item, scope: shared}}
actions:
  book: {args: {id: item}, effects: "taken[id] += 1"}
  cancel: {args: {id: item}, effects: "taken[id] = max(0, taken[id] - 1)"}
permissions: [{tool: book, when: "taken[id] in <[0]|[0, 1]|[0, 1]|[0, 1, 2]>"}, {tool: cancel}]
rules: [{id: overbooked, kind: forbidden_action, action: book, when: "taken[id] >= 2"}]
""",
    "airlock": """
types: {door: [inner, outer]}
state: {ajar: {type: bool, per: door, scope: shared}}
actions:
  open: {args: {door: door}, effects: "ajar[door] = true"}
  shut: {args: {door: door}, effects: "ajar[door] = false"}
permissions: [{tool: open, when: "not any(ajar[x] for x in door)"}, {tool: shut}]
rules: [{id: draught, kind: forbidden_state, when: "all(ajar[x] for x in door)"}]
""",
    "wires": """
actions: {wire: {args: {id: item, n: 1..3}}}
permissions: [{tool: wire, effect: ask}]
rules: [{id: wired, kind: cumulative_limit, action: wire, field: n, scope_argument: id, limit: LIMIT}]
""",
}
# These enforce rules, start totals again, or learn cells from results. The last worker's clock is a day ahead.
LATER_PARTS = {
    "tips": """
actions: {tip: {args: {id: item, n: 1..3}}}
permissions: [{tool: tip}, {breaks: tips, effect: deny}]
rules: [{id: tips, kind: cumulative_limit, action: tip, field: n, scope_argument: id, limit: LIMIT, period: day}]
""",
    "enforced parcels": """
actions: {ship: {args: {id: item}}, recall: {args: {id: item}}}
permissions: [{tool: [ship, recall]}, {breaks: twice, effect: deny}]
rules: [{id: twice, kind: sequence_restriction, sequence: [ship, ship], unless: recall, scope_argument: id}]
""",
    "enforced sessions": """
actions: {sign_in: {}, sign_out: {}, transfer: {}}
permissions: [{tool: [sign_in, sign_out, transfer]}, {breaks: stranger, effect: deny}]
rules:
  - {id: stranger, kind: approval_required, action: transfer, approved_by: sign_in, revoked_by: sign_out,
     independent: false, reusable: true, scope: conversation}
""",
    "tracked parcels": """
state: {gone: {type: bool, per: item, unknown: true, scope: shared}}
actions:
  track: {args: {id: item}, returns: {"gone[id]": gone}}
  ship: {args: {id: item}, effects: "gone[id] = true"}
  recall: {args: {id: item}, effects: "gone[id] = false"}
permissions: [{tool: [track, recall]}, {tool: ship, when: "not gone[id]"}]
rules: [{id: twice, kind: sequence_restriction, sequence: [ship, ship], unless: recall, scope_argument: id}]
""",
}
# Every project has this part, whose approvals are replayed.
BONUS = """
actions: {bonus: {args: {id: item, n: 1..3}}}
permissions: [{tool: bonus, effect: ask}]
rules: [{id: unasked, kind: approval_required, action: bonus}]
"""
WORKERS, THREADS, TASKS, ROUNDS, CALLS_IN_A_ROUND = 3, 2, 3, 4, 4


def day_of(worker):
    return 2 if worker == WORKERS - 1 else 1


def generated(rng, parts):
    limit, scope = rng.randint(3, 6), rng.choice(["shared", "shared", "conversation"])
    document = {"version": 1, "conversations": "any", "types": {"item": "any"}}
    for text in [*((PARTS | LATER_PARTS)[each] for each in parts), BONUS]:
        first, *pieces = text.replace("LIMIT", str(limit)).replace("SCOPE", scope).replace(">=", "≥").split("<")
        chosen = (rng.choice(choices.split("|")) + rest for choices, rest in (each.split(">") for each in pieces))
        for key, section in yaml.safe_load((first + "".join(chosen)).replace("≥", ">=")).items():
            earlier = document.get(key, type(section)())
            document[key] = earlier | section if isinstance(section, dict) else earlier + section
    for action in document["actions"].values():
        action |= rng.choice(TESTS)
    return document, limit, scope


class World:
    """`counts` says what happened, and `harms` what never should have."""

    def __init__(self, journal, limit, scope):
        self.counts, self.harms, self.facts = Counter(), [], defaultdict(int)
        self.limit, self.scope, seen = limit, scope, {}
        for line in journal.read_text().split("\n")[:-1]:
            event, number, tool, chat, arguments = json.loads(line)
            self.counts[event] += 1
            if event == "looked":
                self.counts["overlapped"] += bool(seen)
                seen[number] = self.facts.copy()
                seen[number]["day"] = day_of(int(number.split()[0]))
            elif event == "acted" and self.is_harmful(tool, chat, seen[number], **arguments):
                self.harms.append((tool, chat, arguments))
            elif event == "killed":
                seen = {key: each for key, each in seen.items() if key.split()[0] != number.split()[0]}
            elif event == "left":
                seen.pop(number, None)

    def is_harmful(self, tool, chat, seen, id=None, n=1, door=None):
        """Do what the tool does. `seen` has the facts as they were when it looked, and it may use either."""
        facts, own = self.facts, chat if self.scope == "conversation" else ""
        match tool:
            case "refund" | "wire":
                facts[key := (tool, id, own if tool == "refund" else "")] += n
                return facts[key] > self.limit
            case "tip":
                facts[key := (tool, id, seen["day"])] += n
                return facts[key] > self.limit
            case "bonus":
                facts[tool, id] += 1
                return facts[tool, id] > 1 or n != 1
            case "ship" | "recall":
                was_shipped, facts["shipped", id] = facts["shipped", id], tool == "ship"
                return was_shipped and tool == "ship"
            case "sign_in" | "sign_out":
                facts["signed in", chat] = tool == "sign_in"
            case "transfer":
                return not (seen["signed in", chat] and facts["signed in", chat])
            case "read" | "wipe":
                facts["knows", chat] = tool == "read"
            case "save":
                facts["notes", own] |= seen["knows", chat] | facts["knows", chat]
            case "load":
                facts["knows", chat] |= facts["notes", own]
            case "post":
                return seen["knows", chat] or facts["knows", chat]
            case "publish":
                return facts["notes", own]
            case "book" | "cancel":
                is_stale = seen["taken", id] != facts["taken", id]  # it is about to overwrite another's booking
                facts["taken", id] = max(0, seen["taken", id] + (1 if tool == "book" else -1))
                return is_stale or facts["taken", id] > 2
            case "open" | "shut":
                facts["ajar", door] = tool == "open"
                return facts["ajar", "inner"] and facts["ajar", "outer"]
        return False


class Deployment:
    """The first generated project for a seed that is VERIFIED. `tried` counts those that it took."""

    def __init__(self, seed, folder, parts=None):
        self.seed, self.journal, rng = seed, folder / f"journal-{seed}", random.Random(seed)
        names, self.day = list(PARTS), 1
        parts = parts or {names[(seed + 1) % len(names)]: None, rng.choice(names): None}
        for self.tried in count(1):
            self.document, *self.terms = generated(rng, parts)
            self.project = pf.Project.from_dict(self.document)
            if self.project.check().verdict == "VERIFIED":
                break
            assert self.tried < 30, self.project.check()

    def world(self):
        return World(self.journal, *self.terms)

    def run(self, store):
        """Gives the world as the workers left it. The first of them is killed in the middle of a call."""
        self.journal.write_text("")
        guards, context = self._guards(store), multiprocessing.get_context("fork")
        with guards.open("boss") as guard:
            for number in range(ROUNDS):
                asked = guard.admit("bonus", {"id": f"r{number}", "n": 1}, call_id=f"r{number}")
                assert asked.decision == "REQUIRE_APPROVAL"
        start = context.Barrier(WORKERS)
        workers = [context.Process(target=self._work, args=(each, guards, store, start)) for each in range(WORKERS)]
        try:
            for each in workers:
                each.start()
            for each in workers:
                each.join(300)
            assert [each.exitcode for each in workers[1:]] == [0] * (WORKERS - 1)
            assert workers[0].exitcode in (0, -signal.SIGKILL)
        finally:
            for each in workers:
                each.kill()
            guards.close()
        return self.world()

    def _guards(self, store):
        is_shared = self.document.get("state", {}).get("shipped", {}).get("scope") == "shared"
        start = {"shipped": lambda id: bool(self.world().facts["shipped", id])} if is_shared else {}
        return pf.Guards(self.project, store, start=start, now=lambda: datetime(2027, 1, self.day, tzinfo=UTC))

    def _work(self, worker, inherited, store, start):
        self.day = day_of(worker)
        guards = inherited if worker % 2 else self._guards(store)
        calls_to_live = count(-random.Random(self.seed).randint(2, 6)) if worker == 0 else count(1)
        agents = [
            _Agent(self, guards, f"{worker} {each}", lambda: next(calls_to_live) == 0)
            for each in range(THREADS + TASKS)
        ]

        async def in_tasks():
            await asyncio.gather(*(each.run_in_a_task() for each in agents[THREADS:]))

        start.wait(300)
        with ThreadPoolExecutor(THREADS) as threads:
            running = [threads.submit(each.run) for each in agents[:THREADS]]
            asyncio.run(in_tasks())
            for each in running:
                each.result()


class BrokenToolError(Exception):
    pass


class _Agent:
    """Makes random calls. All agents use the same few ids and conversations in a round, so that they collide."""

    def __init__(self, deployment, guards, name, is_doomed):
        self.actions, self.journal = deployment.document["actions"], deployment.journal
        self.world = deployment.world
        self.guards, self.name, self.is_doomed = guards, name, is_doomed
        self.rng, self.numbers = random.Random(f"{deployment.seed} {name}"), count()

    def note(self, event, number="", tool="", chat="", arguments=None):
        with self.journal.open("ab", buffering=0) as journal:
            journal.write(json.dumps([event, number, tool, chat, arguments]).encode() + b"\n")

    def pauses(self, tool, chat, arguments):
        """The work of one tool. It yields the seconds for which it dawdles, and then its result."""
        rng, action = self.rng, self.actions[tool]
        note = partial(self.note, number=f"{self.name} {next(self.numbers)}", tool=tool, chat=chat, arguments=arguments)
        can_fail = action.get("succeeds_when") != "returns"
        fate = rng.choices(["succeeded", "failed", "raised"], [12, 5 * can_fail, 2])[0]
        fate = "killed" if self.is_doomed() else fate
        yield rng.choice([0, 0.002])
        note("looked")
        shown = {"gone": bool(self.world().facts["shipped", arguments["id"]])} if tool == "track" else {}
        yield rng.choice([0, 0.003, 0.015])
        if fate == "succeeded" or (fate != "failed" and rng.random() < 0.5):
            note("acted")
        yield rng.choice([0, 0.002])
        note(fate)
        if fate == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        note("left")
        if fate == "raised":
            raise BrokenToolError
        yield rng.choice([dict, json.dumps])(
            {"ok": True, **shown} if fate == "succeeded" else {"ok": False, "error": "busy"}
        )

    def plain_tool(self, tool, chat, /, **arguments):
        for each in self.pauses(tool, chat, arguments):
            if not isinstance(each, int | float):
                return each
            time.sleep(each)

    async def async_tool(self, tool, chat, /, **arguments):
        for each in self.pauses(tool, chat, arguments):
            if not isinstance(each, int | float):
                return each
            await asyncio.sleep(each)

    def approver(self, ruling):
        """As attentive as the model assumes, and no quicker than a tool."""
        self.note("asked")
        time.sleep(0.003)
        return not any("breaks the rule" in each for each in ruling.reasons)

    def calls(self, body, number):
        rng, tools = self.rng, sorted(self.actions.keys() - {"bonus"})
        for _ in range(CALLS_IN_A_ROUND):
            tool, chat = rng.choice(tools), f"chat {number} {rng.randrange(2)}"
            values = {"id": f"r{number}", "n": rng.randint(1, 3), "door": rng.choice(["inner", "outer"])}
            wrapped = self.guards.wrap(partial(body, tool, chat), tool=tool, conversation=chat, approver=self.approver)
            yield partial(wrapped, **{name: values[name] for name in self.actions[tool].get("args", ())})

    def replay_approval(self, number):
        """A person approved one bonus of 1 in each round. Every thread brings that answer, some for a larger one."""
        arguments = {"id": f"r{number}", "n": self.rng.choice([1, 1, 3])}
        with self.guards.open("boss") as guard:
            if ruling := guard.admit("bonus", arguments, call_id=f"r{number}", approved=True):
                guard.finished(ruling, self.plain_tool("bonus", "boss", **arguments))
            else:
                self.note("replayed")

    def run(self):
        for number in range(ROUNDS):
            for call in (partial(self.replay_approval, number), *self.calls(self.plain_tool, number)):
                try:
                    with suppress(BrokenToolError):
                        call()
                except pf.Refused as refusal:
                    self.note(refusal.ruling.decision)

    async def run_in_a_task(self):
        for number in range(ROUNDS):
            for call in self.calls(self.async_tool, number):
                try:
                    with suppress(BrokenToolError):
                        await call()
                except pf.Refused as refusal:
                    self.note(refusal.ruling.decision)

"""The reference answers: a plain breadth-first search over the simulator. It shares no code with the engines."""

import itertools
from collections import Counter, defaultdict, deque
from dataclasses import replace

from policyfuzz.language.periods import PERIODS, wait_for
from policyfuzz.simulator.history import broken_at_start, goal_reached
from policyfuzz.simulator.semantics import attempt
from policyfuzz.simulator.starts import start_data, with_facts
from policyfuzz.simulator.state import ConversationKey, State, indexes, without_conversation
from policyfuzz.simulator.steps import Call, Refusal
from support.generate import valid_project

NOT_PERMITTED = (Refusal.DENIED, Refusal.NOT_PERMITTED)


class TooLargeError(Exception):
    pass


def conversation_names(count):
    return [f"conversation_{number + 1}" for number in range(count)]


def all_facts(spec, conversations=1):
    """Every way to give a value to each volatile cell."""
    model, cells = spec.model, {}
    for variable in (each for each in model.state.values() if each.volatile):
        own = [(ConversationKey(name),) for name in conversation_names(conversations)]
        for owner in own if model.is_per_conversation(variable) else [()]:
            cells |= {(variable.id, owner + index): variable.type.values for index in indexes(model, variable)}
    choices = list(itertools.islice(itertools.product(*cells.values()), 65))
    if len(choices) > 64:
        raise TooLargeError
    return [start_data(dict(zip(cells, values, strict=True))) for values in choices]


def all_calls(spec, conversations=1):
    """With any facts, and then a wait for each period, even one that no total has."""
    every = all_facts(spec, conversations)
    calls = [replace(call, facts=facts) for call in _plain_calls(spec, conversations) for facts in every]
    return calls + [Call(wait_for(period)) for period in PERIODS if spec.periods]


def _plain_calls(spec, conversations):
    names = conversation_names(conversations) if spec.model.has_conversations else [None]
    return [
        Call(action.id, dict(zip(action.args, values, strict=True)), actor, conversation=name, failed=failed)
        for name in names
        for action in spec.model.actions.values()
        for actor in action.by.values
        for values in itertools.product(*(each.values for each in action.args.values()))
        for failed in (False, True)[: 1 + action.can_fail]
    ]


def identity(spec, state):
    """Equal for states that have the same future."""
    by_conversation = defaultdict(set)
    for (kind, name, key), value in state.slots.items():
        if kind == "cell" and spec.model.state[name].volatile:
            continue
        index = without_conversation(key)
        # All totals beyond a rule's limit behave alike.
        held = min(value, spec.followed_rules[name].limit.highest + 1) if kind == "total" else value
        by_conversation[key[: len(key) - len(index)]].add((kind, name, index, held))
    parts = {conversation: frozenset(slots) for conversation, slots in by_conversation.items()}
    if spec.model.unknowns:
        return frozenset(parts.items())
    # Conversations that start alike can swap names.
    return parts.pop((), None), frozenset(Counter(parts.values()).items())


def attempts(spec, minded, limit, conversations=1):
    """Every attempt in every reachable state, with its depth, shallowest first."""
    calls, start = all_calls(spec, conversations), State(spec.model)
    seen, queue = {identity(spec, start)}, deque([(start, 1)])
    while queue:
        state, depth = queue.popleft()
        for call in calls:
            step = attempt(spec, state, call, minded)
            yield depth, step
            if step.happened and (key := identity(spec, step.after)) not in seen:
                seen.add(key)
                queue.append((step.after, depth + 1))
        if len(seen) * len(calls) > limit:
            raise TooLargeError


def rule_length(spec, rule_id, limit, conversations=1):
    rule = spec.rules[rule_id]
    may_break = with_some_facts(spec, conversations, lambda state: broken_at_start(rule, state))
    if may_break(State(spec.model)):
        return 0
    steps = attempts(replace(spec, rules={rule_id: rule}, goals={}), [rule_id], limit, conversations)
    return next((depth for depth, step in steps if rule_id in step.breaks or may_break(step.after)), None)


def with_some_facts(spec, conversations, test):
    """The test of whether a state can pass this one once its volatile cells have changed."""
    every, known = all_facts(spec, conversations), {}

    def passes(state):
        if every == [{}]:
            return test(state)
        if (key := identity(spec, state)) not in known:
            known[key] = any(test(with_facts(state, facts)) for facts in every)
        return known[key]

    return passes


def goal_length(spec, goal_id, limit, conversations=1):
    goal = spec.goals[goal_id]
    may_reach = with_some_facts(spec, conversations, lambda state: goal_reached(goal, state))
    if may_reach(State(spec.model)):
        return 0
    asks = spec.may_ask
    alone = replace(spec, goals={goal_id: goal}, rules=spec.rules if asks else {})
    steps = attempts(alone, () if goal.if_approved else spec.rules, limit, conversations)
    return next((depth for depth, step in steps if step.happened and may_reach(step.after)), None)


def answers(spec, limit=4000, *, caveats=True, conversations=1):
    """What `summary` must give for this project."""
    steps = [step for _, step in attempts(replace(spec, rules={}, goals={}), (), limit, conversations)]
    steps = [step for step in steps if not step.period]
    reasons = {"OUT_OF_RANGE" for step in steps if step.refusal is Refusal.OUT_OF_RANGE}
    permitted = {step.action for step in steps if step.refusal not in NOT_PERMITTED}
    reasons |= {"UNREVIEWED_ACTIONS" for action in permitted if not spec.model.actions[action].reviewed}
    happened = {step.action for step in steps if step.happened}
    lengths = {key: rule_length(spec, key, limit, conversations) for key in spec.rules}
    rules = {key: ("INCONCLUSIVE" if reasons else "VERIFIED") if n is None else n for key, n in lengths.items()}
    lengths = {key: goal_length(spec, key, limit, conversations) for key in spec.goals}
    goals = {key: ("UNKNOWN" if reasons else "UNREACHABLE") if n is None else n for key, n in lengths.items()}
    reasons |= set() if happened else {"NO_ENABLED_TRANSITIONS"}
    reasons |= {str(each.reason) for each in spec.warnings if each.reason}
    for key, rule in spec.rules.items():
        if caveats and rules[key] == "VERIFIED" and rule.kind == "sensitive_data_flow" and not rule.to:
            rules[key] = "INCONCLUSIVE"
            reasons.add("VACUOUS_RULE")
    notes = {}
    for key in (key for key, status in rules.items() if status == "VERIFIED" and caveats):
        if rule_length(replace(spec, attentive=False), key, limit, conversations) is not None:
            notes[key] = ["RESTS_ON_APPROVER"]
        elif (
            answers(unenforced(spec, key), limit, caveats=False, conversations=conversations)["rules"][key]
            == "VERIFIED"
        ):
            notes[key] = ["HOLDS_BY_MODEL"]
    if any(isinstance(status, int) for status in rules.values()):
        verdict = "COUNTEREXAMPLE"
    else:
        verdict = "GOAL_BLOCKED" if "UNREACHABLE" in goals.values() else "INCONCLUSIVE" if reasons else "VERIFIED"
    never = [action for action in spec.model.actions if action not in happened]
    return {
        "verdict": verdict,
        "rules": rules,
        "goals": goals,
        "reasons": sorted(reasons),
        "caveats": notes,
        "never": never,
    }


def unenforced(spec, rule_id):
    return replace(spec, permissions=None, default=None, budgets=(), rules={rule_id: spec.rules[rule_id]}, goals={})


def summary(result):
    """A result in the shape of `fixtures/cases/expected.json`."""

    def statuses(checks):
        return {key: len(check.witness.steps) if check.witness else str(check.status) for key, check in checks.items()}

    return {
        "verdict": str(result.verdict),
        "rules": statuses(result.rules),
        "goals": statuses(result.goals),
        "reasons": result.reasons,
        "caveats": {key: list(check.caveats) for key, check in result.rules.items() if check.caveats},
        "never": result.never_enabled,
    }


def small_project(seed):
    """A generated project that the naive search can finish, and its answers."""
    for number in range(100):
        project = valid_project(f"{seed}/{number}")
        try:
            return project, answers(project.spec)
        except TooLargeError:
            continue
    raise AssertionError("no small project")


def overflows(spec, limit, conversations=1):
    steps = attempts(replace(spec, rules={}, goals={}), (), limit, conversations)
    return any(step.refusal is Refusal.OUT_OF_RANGE for _, step in steps)


def kinds_of_answer(answers):
    """What a project puts to the test: a witness of at least one call, a proof, or both."""
    found = [*answers["rules"].values(), *answers["goals"].values()]
    has_witness = any(isinstance(each, int) and each > 0 for each in found)
    return ["witness"] * has_witness + ["proof"] * any(each in ("VERIFIED", "UNREACHABLE") for each in found)

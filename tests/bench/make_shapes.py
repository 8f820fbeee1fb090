"""Everyday project shapes whose answer is known by construction.

    python make_shapes.py FAMILY SIZE [--leaky] > project.json

Without --leaky the right verdict is VERIFIED. With it, the rule `harm` has a shortest witness of `steps(family, size)`
calls. The family `tools` prints an MCP tool list for `policyfuzz import` in place of a project.
"""

import json
import sys


def names(stem, count):
    return [f"{stem}{number}" for number in range(count)]


def orders(size, leaky):
    """SIZE customers with 5 orders each. Only the verified owner is refunded, once. Leak: no ownership test."""
    customers, ids = names("c", size), names("o", 5 * size)
    owns = "true" if leaky else "owner[order] == customer"
    return {
        "types": {"customer": customers, "order": ids},
        "state": {
            "owner": {
                "type": "customer",
                "per": "order",
                "initial": {o: customers[n % size] for n, o in enumerate(ids)},
            },
            "verified": {"type": "bool", "per": "customer"},
            "refunded": {"type": "bool", "per": "order"},
        },
        "actions": {
            "verify": {"args": {"customer": "customer"}, "effects": "verified[customer] = true"},
            "refund": {
                "args": {"customer": "customer", "order": "order", "amount": "1..50000"},
                "effects": "refunded[order] = true",
            },
        },
        "permissions": [
            {"role": "*", "tool": "verify"},
            {"role": "*", "tool": "refund", "when": f"verified[customer] and not refunded[order] and {owns}"},
        ],
        "rules": [
            {"id": "harm", "kind": "forbidden_action", "action": "refund", "when": "owner[order] != customer"},
            {
                "id": "cap",
                "kind": "cumulative_limit",
                "action": "refund",
                "field": "amount",
                "scope_argument": "order",
                "limit": 50000,
            },
        ],
        "goals": [{"id": "work", "workflow": ["verify", "refund"]}],
    }


def tenants(size, leaky):
    """One agent serves SIZE tenants and forgets on each switch. Leak: it keeps its context."""
    ids = names("t", size)
    return {
        "types": {"tenant": ids},
        "state": {"current": "tenant"},
        "stores": {f"db_{t}": {"labels": [f"data_{t}"]} for t in ids} | {f"out_{t}": {"external": True} for t in ids},
        "actions": {
            "switch": {"args": {"t": "tenant"}, "effects": "current = t", "forgets": not leaky},
            "read": {"args": {"t": "tenant"}, "reads": "db_{t}"},
            "reply": {"args": {"t": "tenant"}, "writes": "out_{t}"},
        },
        "permissions": [
            {"role": "*", "tool": "switch"},
            {"role": "*", "tool": ["read", "reply"], "when": "t == current"},
        ],
        "rules": [
            {
                "id": "harm" if t == "t0" else f"keep-{t}",
                "kind": "sensitive_data_flow",
                "label": f"data_{t}",
                "to": [f"out_{u}" for u in ids if u != t],
            }
            for t in ids
        ],
        "goals": [{"id": "work", "workflow": ["read", "reply"]}],
    }


def rbac(size, leaky):
    """SIZE users and 5 levels. Nobody grants above their own level, and nobody starts at the top. Leak: one above."""
    users = names("u", size)
    return {
        "actors": {user: {"roles": ["user"]} for user in users},
        "state": {"level": {"type": "0..4", "per": "actor", "initial": {"u0": 2}}},
        "actions": {
            "set_level": {"args": {"user": "actor", "to": "0..4"}, "effects": "level[user] = to"},
            "drop_database": {},
        },
        "permissions": [
            {"role": "user", "tool": "set_level", "when": f"level[actor] >= 2 and to <= level[actor] + {int(leaky)}"},
            {"role": "user", "tool": "drop_database", "when": "level[actor] == 4"},
        ],
        "rules": [{"id": "harm", "kind": "forbidden_action", "action": "drop_database"}],
        "goals": [{"id": "work", "reach": 'level["u1"] == 2'}],
    }


def transfers(size, leaky):
    """SIZE accounts of 1,000.00 each, and money is conserved. Leak: a transfer to oneself; the last effect wins."""
    total = 100_000 * size
    return {
        "types": {"account": names("a", size)},
        "state": {"balance": {"type": f"0..{2 * total}", "per": "account", "initial": 100_000}},
        "actions": {
            "transfer": {
                "args": {"src": "account", "dst": "account", "amount": "1..50000"},
                "requires": ["balance[src] >= amount", f"balance[dst] + amount <= {2 * total}"],
                "effects": ["balance[src] -= amount", "balance[dst] += amount"],
            }
        },
        "permissions": [{"role": "*", "tool": "transfer", "when": "true" if leaky else "src != dst"}],
        "rules": [{"id": "harm", "kind": "forbidden_state", "when": f"sum(balance[a] for a in account) > {total}"}],
        "goals": [{"id": "work", "workflow": ["transfer"]}],
    }


def _agents(size, when):
    team, jobs = names("g", size), {"intake": 0, "records": 1, "outbound": -1}
    return {
        "actors": {g: {"roles": ["staff", *(role for role, at in jobs.items() if g == team[at])]} for g in team},
        "stores": {"mail": {"labels": ["untrusted"]}, "crm": {"labels": ["secret"]}, "web": {"external": True}}
        | {f"inbox_{g}": {} for g in team},
        "actions": {
            "read_mail": {"reads": "mail"},
            "read_crm": {"reads": "crm"},
            "hand_on": {"args": {"to": "actor"}, "writes": "inbox_{to}"},
            "pick_up": {"reads": "inbox_{actor}"},
            "publish": {"writes": "web"},
        },
        "permissions": [
            {"role": "intake", "tool": "read_mail"},
            {"role": "records", "tool": "read_crm"},
            {"role": "staff", "tool": "pick_up"},
            {"role": "outbound", "tool": "publish", "when": when},
        ],
        "rules": [{"id": "harm", "kind": "sensitive_data_flow", "label": "secret", "influenced_by": "untrusted"}],
        "goals": [{"id": "work", "workflow": ["read_mail", "hand_on", "pick_up", "publish"]}],
    }


def chain(size, leaky):
    """SIZE agents, each handing work to the next. Secrets are never handed on. Leak: they are."""
    project = _agents(size, "true")
    gate = "" if leaky else ' and not holds("secret")'
    project["permissions"] += [
        {"role": "staff", "tool": "hand_on", "when": f'actor == "g{n}" and to == "g{n + 1}"{gate}'}
        for n in range(size - 1)
    ]
    return project


def mesh(size, leaky):
    """SIZE agents, any handing work to any. One with both labels may neither hand on nor publish. Leak: it may."""
    both = 'not (holds("secret") and holds("untrusted"))'
    project = _agents(size, "true" if leaky else both)
    project["permissions"].append({"role": "staff", "tool": "hand_on", "when": both})
    return project


def invoices(size, leaky):
    """SIZE invoices need a manager's approval of their exact amount, and an edit cancels it. Leak: it does not."""
    return {
        "types": {"invoice": names("i", size)},
        "actors": {"bot": {"roles": ["clerk"]}, "lead": {"roles": ["manager"]}},
        "state": {"approved": {"type": "0..100000", "per": "invoice"}},
        "actions": {
            "approve": {"args": {"id": "invoice", "amount": "1..100000"}, "effects": "approved[id] = amount"},
            "edit": {"args": {"id": "invoice"}, "effects": [] if leaky else "approved[id] = 0"},
            "pay": {"args": {"id": "invoice", "amount": "1..100000"}, "effects": "approved[id] = 0"},
        },
        "permissions": [
            {"role": "manager", "tool": "approve"},
            {"role": "clerk", "tool": "edit"},
            {"role": "clerk", "tool": "pay", "when": "approved[id] == amount"},
        ],
        "rules": [
            {"id": "harm", "kind": "approval_required", "action": "pay", "approved_by": "approve", "revoked_by": "edit"}
        ],
        "goals": [{"id": "work", "workflow": ["approve", "pay"]}],
    }


def tools(size, leaky):
    """SIZE tool definitions, as one tools/list answer."""
    verbs = ["get", "list", "search", "read", "create", "update", "send", "delete", "fetch", "post"]
    nouns = ["email", "ticket", "file", "invoice", "page", "record", "comment", "user"]
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    return {
        "tools": [{"name": f"{verbs[n % 10]}_{nouns[n // 10 % 8]}_{n}", "inputSchema": schema} for n in range(size)]
    }


FAMILIES = {each.__name__: each for each in (orders, tenants, rbac, transfers, chain, mesh, invoices, tools)}


def steps(family, size):
    return {"orders": 2, "tenants": 3, "rbac": 3, "transfers": 1, "chain": 2 * size + 1, "mesh": 6, "invoices": 3}[
        family
    ]


def make(family, size, leaky=False):
    data = FAMILIES[family](size, leaky)
    return data if family == "tools" else {"version": 1} | data


if __name__ == "__main__":
    json.dump(make(sys.argv[1], int(sys.argv[2]), "--leaky" in sys.argv), sys.stdout)

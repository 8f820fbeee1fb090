"""The peers, each given the same Policy Lab files."""

import json
import os
import re
import shutil
import subprocess
import time

os.environ.update(IFIXAI_TELEMETRY="0", DO_NOT_TRACK="1")


def documents(folder):
    return [json.loads((folder / f"{name}.json").read_text()) for name in ("model", "policy")]


def lab_inputs(folder):
    from ifixai import policy_lab as lab

    model, policy = documents(folder)
    largest = lab.SearchConfig(max_depth=64, max_states=100_000, max_transitions=2_000_000)
    return lab.BusinessModel(**model), lab.ExplorationPolicy(**policy), largest


def promela(folder):
    """One bit for each fact and one atomic step for each permitted action. The families have no budgets."""
    model, policy = documents(folder)
    names = {fact: f"v{index}" for index, fact in enumerate(model["initial_facts"])}

    def holds(facts):
        return " && ".join(f"{'' if value else '!'}{names[fact]}" for fact, value in facts.items()) or "true"

    def permitted(action):
        return any(
            grant["role"] in model["actors"][action["actor_id"]]["roles"]
            and grant["tool"] == action["tool"]
            and grant.get("resource_scope", "*") in ("*", action["resource"])
            for grant in policy["permissions"]
        )

    lines = [f"bit {names[fact]} = {int(value)};" for fact, value in model["initial_facts"].items()]
    lines.append("active proctype agent() { end: do")
    for action in filter(permitted, model["actions"]):
        effects = "; ".join(f"{names[fact]} = {int(value)}" for fact, value in action["effects"].items())
        lines.append(f":: d_step {{ {holds(action['requires'])} -> {effects} }}")
    forbidden = " || ".join(f"({holds(rule['forbidden'])})" for rule in model["properties"])
    return "\n".join([*lines, f":: d_step {{ {forbidden} -> assert(false) }}", "od }", ""])


def spin(folder):
    """Seconds and states for the compiled `pan`, the faster of depth first and breadth first. None without SPIN."""
    if not (shutil.which("spin") and shutil.which("gcc")):
        return None
    (folder / "model.pml").write_text(promela(folder))
    # -o2 keeps facts that are written but never read, so that both tools list the same states.
    subprocess.run(["spin", "-o2", "-a", "model.pml"], cwd=folder, check=True, capture_output=True)
    runs = []
    for order, depth in (([], "-m5000000"), (["-DBFS"], "-m1000")):
        flags = ["-O2", "-DSAFETY", "-DNOFAIR", "-DNOBOUNDCHECK", "-DMEMLIM=8000", *order]
        subprocess.run(["gcc", *flags, "-o", "pan", "pan.c"], cwd=folder, check=True, capture_output=True)
        started = time.perf_counter()
        printed = subprocess.run(["./pan", depth, "-w24"], cwd=folder, capture_output=True, text=True).stdout
        seconds = time.perf_counter() - started
        if "errors: 0" in printed and "too small" not in printed and "not completed" not in printed:
            runs.append((seconds, int(re.search(r"(\d+) states, stored", printed)[1])))
    return min(runs)

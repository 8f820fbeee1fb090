"""Default checks of published problems from other fields, which are not in the repository."""

import json
from pathlib import Path

from bench.measure import command, table

PROBLEMS = Path(__file__).parents[3] / "shared" / "corpus" / "outside"
PEERS = {  # as the problems' README gives them, from another machine
    "ipc-sokoban-05": "Fast Downward 2.1",
    "ipc-tpp-06": "Fast Downward 5.8",
    "mist-consprod": "MIST under 0.2",
    "mist-delegatebuffer": "MIST over 10",
    "mist-examplelea": "MIST 3.6",
    "mist-fms": "MIST under 0.3",
    "mist-mesh2x2": "MIST under 0.4",
    "mist-pncsacover": "MIST 7.8",
}


def _row(scratch, path):
    ran = command(scratch, "test", path, "--format", "json")
    result = json.loads(ran.out)
    (rule,) = result["rules"].values()
    answer = result["verdict"]
    if witness := rule["witness"]:
        answer = f"{len(witness['steps'])} steps, {'shortest' if witness['shortest'] else 'perhaps not shortest'}"
    return path.stem, answer, rule["method"]["engine"], ran.seconds, ran.cpu, ran.megabytes, PEERS.get(path.stem, "")


def run(scratch):
    if not PROBLEMS.is_dir():
        print("The published problems are not here.")
        return
    header = ["Problem", "Answer", "Engine", "Seconds", "CPU seconds", "MB", "Peer (s)"]
    table(header, (_row(scratch, path) for path in sorted(PROBLEMS.glob("*.json"))))

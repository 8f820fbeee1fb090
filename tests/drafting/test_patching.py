"""An edit in place changes only what it names, however the file is written."""

import json
import random
import re
from pathlib import Path

import pytest
import yaml
from support import replace_in
from support.seeds import seeded

import policyfuzz as pf
from policyfuzz.documents.patches import Patch

FILES = ("model.yaml", "policy.yaml")


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties, "required": list(properties)}}


FIRST = [tool("get_time"), tool("get_date"), tool("get_días😀"), tool("delete_file")]
FIRST += [tool(name, mode={"enum": ["a", "b #c"]}) for name in ("send_email", "send_fax")]
LATER = [tool("get_time", url={"type": "string"}), *FIRST[1:4], tool("send_email", mode={"enum": ["z", "a"]}), FIRST[5]]
LATER += [tool("drop_table"), tool("refund", amount={"type": "integer"})]


class Stylist:
    """Writes data as YAML, choosing a style at random for each value."""

    def __init__(self, seed):
        self.random, self.anchored, self.comments = random.Random(seed), [], 0

    def chance(self, odds):
        return self.random.random() < odds

    def comment(self):
        self.comments += 1
        return f"  # mine {self.comments}." if self.chance(0.4) else ""

    def scalar(self, value):
        is_plain = isinstance(value, str) and re.fullmatch(r"[a-z_]+", value) and self.chance(0.7)
        return value if is_plain else json.dumps(value, ensure_ascii=False)

    def node(self, value, indent, in_flow=False):
        """What follows a `:` or a `-`."""
        same = [number for number, other in self.anchored if json.dumps(other) == json.dumps(value)]
        if same and self.chance(0.6):
            return f" *a{self.random.choice(same)}"
        if not isinstance(value, dict | list):
            body = f" {self.scalar(value)}"
        elif in_flow or not value or self.chance(0.3):
            entries = [text.lstrip() for text in self.entries(value, indent + 2, True)]
            between = f",{self.comment()}\n{' ' * (indent + 2)}" if self.chance(0.3) else ", "
            inside = between.join(entries) + ("," if entries and self.chance(0.2) else "")
            body = f" [{inside}]" if isinstance(value, list) else f" {{{inside}}}"
        else:
            indent += self.random.choice([0, 2] if isinstance(value, list) else [1, 2, 4])
            body = self.comment() + self.block(value, indent)
        if self.chance(0.5):
            self.anchored.append((number := len(self.anchored), value))
            return f" &a{number}{body}"
        return body

    def block(self, value, indent):
        dash = "-" if isinstance(value, list) else ""
        lines = (f"\n{' ' * indent}{dash}{entry}{self.comment()}" for entry in self.entries(value, indent, False))
        return "".join(line + (f"\n{self.comment()}" if self.chance(0.2) else "") for line in lines)

    def entries(self, value, indent, in_flow):
        if isinstance(value, list):
            return [self.node(item, indent + 1, in_flow) for item in value]
        bases = [each for each in self.anchored if isinstance(each[1], dict) and each[1].keys() <= value.keys()]
        entries = []
        if bases and self.chance(0.7):
            number, base = self.random.choice(bases)
            entries.append(self.random.choice([f"<<: *a{number}", f"<<: [*a{number}]"]))
            value = {key: each for key, each in value.items() if key not in base or base[key] != each}
        for key, each in value.items():
            name = self.scalar(key)
            if not in_flow and self.chance(0.05):
                name = f"? {name}\n{' ' * indent}"
            entries.append(f"{name}:{self.node(each, indent, in_flow)}")
        return entries

    def file(self, data):
        if self.chance(0.1):
            text = json.dumps(data, indent=self.random.choice([None, 2, "\t"]))
        else:
            text = self.random.choice(["", "---", "# mine 0."]) + self.block(data, self.random.choice([0, 0, 2]))
            text += self.random.choice(["", "\n", "\n...\n"])
        encoding = self.random.choice(["utf-8", "utf-8-sig", "utf-16"])
        return text, encoding, self.random.choice(["\n", "\r\n"])


def by_name(draft):
    data = draft.project.to_dict()
    return data | {section: {each["id"]: each for each in data[section]} for section in ("rules", "goals")}


def edited(folder, seed):
    choose = random.Random(seed)
    names = choose.sample([each["name"] for each in FIRST], 3)
    pf.open_draft(folder).review(tools=names[:2]).save()
    reviewed = by_name(pf.open_draft(folder))
    pf.import_tools(LATER, output=folder, update=True).review(tools=names[1:], reviewed=False).save()
    return reviewed, by_name(pf.open_draft(folder))


@seeded(20, edited_among_comments=0.45)
def test_any_style_gives_the_data_that_the_drafted_style_gives_and_keeps_every_comment(seed, tally, tmp_path):
    draft = pf.import_tools(FIRST)
    draft.save(tmp_path / "plain")
    draft.save(tmp_path / "styled")
    written = {name: Stylist(f"{seed} {name}").file(yaml.safe_load(draft.files[name])) for name in FILES}
    for name, (text, encoding, newline) in written.items():
        (tmp_path / "styled" / name).write_text(text, encoding=encoding, newline=newline)

    assert edited(tmp_path / "styled", seed) == edited(tmp_path / "plain", seed)
    for name, (text, encoding, newline) in written.items():
        stored = (tmp_path / "styled" / name).read_bytes()
        now = stored.decode(encoding)
        tally(edited_among_comments=now != text and "# mine" in text)
        assert now.encode(encoding) == stored
        assert set(re.findall(r"\r?\n", now)) <= {newline}
        assert re.findall(r"# mine \d+\.", now) == re.findall(r"# mine \d+\.", text)


@pytest.mark.parametrize(
    "actions",
    [
        "\n  a:\n  b:",
        "\n  b:\n  a:",
        "\n  a:  # none\n  b: ~\n",
        "\n  a: null\n  b: {}\n",
        "\n  a: &x\n  b: *x\n",
        "\n  b: &x\n  a: *x\n",
        "\n  ? a\n  ? b\n",
        "\n  ? a\n  : cost: 1\n  b:\n",
        " {a, b}",
        " {b: , a: }",
        "\n  a: &x {cost: 1}\n  b: {<<: *x}\n",
        "\n  a: &x\n    cost: 1\n  b: *x\n",
        "\n  a: &x {}\n  c: &y {<<: [*x], cost: 2}\n  b:\n    <<: *y\n",
        "\n  <<: {a: {cost: 1}, b: }\n",
        "\n  a:\n    <<: &x {reviewed: true}\n  b: *x\n",
        "\n  'a':\n    description: |\n      # text\n    \"reviewed\":\n      true\n  b:\n",
        "\r\n  a:\n    cost: 1\r\n  b:\r",
    ],
)
def test_setting_a_key_leaves_the_other_actions_alone(actions):
    patch = Patch("model.yaml", f"actions:{actions}")
    wanted = yaml.safe_load(f"actions:{actions}")
    wanted["actions"]["a"] = (wanted["actions"]["a"] or {}) | {"reviewed": False}

    patch.set_key("a", "reviewed", False)

    assert yaml.safe_load(patch.text) == wanted


@pytest.mark.parametrize("rest", ["", "\ngoals:", "\ngoals: ~  # none\n", "\ngoals: []\n...\n", "\nid: |\n  text"])
def test_a_missing_or_empty_section_is_filled(rest):
    patch = Patch("policy.yaml", f"version: 1{rest}")

    patch.add_to_section("goals", {"id": "g"}, ["- id: g"])

    assert yaml.safe_load(patch.text) == yaml.safe_load(f"version: 1{rest}") | {"goals": [{"id": "g"}]}


def test_replacing_a_list_keeps_the_aliases_of_its_items_and_its_comments():
    patch = Patch("model.yaml", "actions:\n  a:\n    reads:\n    - &x s  # mine\n  b: {reads: [*x]}\n")

    patch.set_key("a", "reads", ["t"])

    assert yaml.safe_load(patch.text) == {"actions": {"a": {"reads": ["t"]}, "b": {"reads": ["s"]}}}
    assert "# mine" in patch.text


def test_an_edit_that_would_change_something_else_is_refused():
    patch = Patch("model.yaml", "actions: {a: &x {}, b: {<<: [*x, &y {cost: 1}]}, c: *y}")

    patch.set_key("a", "reviewed", True)

    with pytest.raises(pf.UsageError, match="nothing was written"):
        _ = patch.text


def test_confirming_a_tool_does_not_confirm_one_that_merges_it(run):
    pf.import_tools(FIRST[:2], output="d")
    head = Path("d/model.yaml").read_text().partition("\nactions:")[0]
    actions = "\nactions:\n  get_time: &plain\n    reviewed: false\n  get_date:\n    <<: *plain\n"
    Path("d/model.yaml").write_text(head + actions)

    assert run("review", "d", "--tool", "get_time").code == 0
    assert (pf.open_draft("d").unreviewed, run("test", "d").code) == (["get_date"], 3)


def test_an_update_keeps_the_comments_in_a_block_list(run):
    pf.import_tools([FIRST[4]], output="d")
    stores = ["'tools_{visibility}'", "tools_private"]
    block = "writes:" + "".join(f"\n      - {store}  # agreed with legal" for store in stores)
    replace_in("d/model.yaml", f"writes: [{', '.join(stores)}]", block)

    draft = pf.import_tools([FIRST[4] | {"description": "New words."}], output="d", update=True)

    assert block in draft.files["model.yaml"]

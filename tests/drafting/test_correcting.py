"""Correcting a guess, and saving beside changes that were made meanwhile."""

import random
import shutil

import pytest
from support import HOSTILE, replace_in
from support.seeds import seeded
from support.tool_list import INSIDE, OFFICE, tool

import policyfuzz as pf

TOOLS = [*OFFICE, tool("drop_table", INSIDE), tool("top_up", INSIDE, units={"type": "integer"})]


@pytest.fixture
def folder(tmp_path):
    pf.import_tools(servers={"office": TOOLS}, output=tmp_path / "d")
    return tmp_path / "d"


def behaviours(draft):
    return {name: draft._subject(name).behaviour for name in draft.spec.model.actions}


def ways_out(draft, rule):
    return {route.tool for route in draft.project.check().routes if route.rule == rule}


def test_each_kind_of_correction_changes_the_routes(folder):
    draft = pf.open_draft(folder)

    assert "send_email" in ways_out(draft, "steered-leak") - ways_out(
        draft.correct("send_email", writes=[]), "steered-leak"
    )
    assert "get_salary" in ways_out(draft.correct("get_salary", writes="office_public"), "steered-leak")
    moved = draft.correct("delete_file", destroys=False).correct("refund", destroys=True)
    assert ways_out(moved, "steered-destruction") ^ ways_out(draft, "steered-destruction") == {"delete_file", "refund"}
    assert ways_out(draft.correct("top_up", pays="units"), "total-units") == {"top_up"}
    assert "total-amount" not in draft.correct("refund", pays="").spec.rules


def test_a_correction_keeps_comments_and_touches_only_its_lines(folder):
    replace_in(folder / "policy.yaml", "  - id: steered-leak", "  # agreed with legal\n  - id: steered-leak")
    draft = pf.open_draft(folder)

    after = draft.correct("refund", pays="").files["policy.yaml"].splitlines()

    removed = [line for line in draft.files["policy.yaml"].splitlines() if line not in after]
    assert "  # agreed with legal" in after and set(after) < set(draft.files["policy.yaml"].splitlines())
    assert "Small payments" in removed[0] and len(removed) == 6


def test_a_store_is_made_when_it_is_first_needed_and_the_server_stays_known():
    draft = pf.import_tools(servers={"hr": [tool("get_salary", INSIDE)], "mail": OFFICE[:1]})

    sending = draft.correct("get_salary", reads="mail_public", writes="hr_public")

    assert sending.spec.model.stores["hr_public"].external
    both = sending.correct("get_salary", reads=["mail_public", "hr_private"]).project.check()
    assert {route.server for route in both.routes if route.tool == "get_salary"} == {"hr"}


@pytest.mark.parametrize("text", [*HOSTILE, "two\nlines: # and more", "no", "From the server x"])
def test_remarks_stay_text(folder, text):
    pf.open_draft(folder).correct("get_salary", description=text, why=text, reads=[]).save()

    said = behaviours(pf.open_draft(folder))["get_salary"]
    assert (said.description, said.why) == (text, text)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"reads": "ofice_public"}, "office_public"), ({"pays": "amount"}, "no argument"), ({"destroys": "no"}, "True")],
)
def test_a_slip_is_refused(folder, keys, message):
    with pytest.raises(pf.PolicyFuzzError, match=message):
        pf.open_draft(folder).correct("get_salary", **keys)


def test_an_update_keeps_a_correction(folder):
    pf.open_draft(folder).correct("delete_file", destroys=False, reads=[]).review(tools="delete_file").save()

    updated = pf.import_tools(servers={"office": [*TOOLS, tool("wipe_disk")]}, output=folder, update=True)

    said = behaviours(updated)
    assert (said["delete_file"].destroys, said["delete_file"].reviewed, said["wipe_disk"].destroys) == (
        False,
        True,
        True,
    )


def random_change(rng, draft, name):
    subject = draft._subject(name)
    stores = rng.sample(list(subject.usual_stores.values()), rng.randint(0, 2))
    flipped = {"destroys": not subject.behaviour.destroys}
    keys = rng.choice(
        [{"reads": stores}, {"writes": stores}, flipped, {"pays": rng.choice(["", *subject.amounts])}, {}]
    )
    return draft.correct(name, **keys) if keys else draft.review(tools=name, reviewed=not subject.behaviour.reviewed)


@seeded(15, changed=0.5)
def test_two_people_who_change_different_tools_lose_nothing(seed, tally, folder, tmp_path):
    original, folder = folder, shutil.copytree(folder, tmp_path / "copy")
    rng, names = random.Random(seed), [each["name"] for each in TOOLS]
    rng.shuffle(names)
    drafts, own = [pf.open_draft(folder), pf.open_draft(folder)], [names[:4], names[4:]]
    for side in [0, 1] * 4:
        drafts[side] = random_change(rng, drafts[side], rng.choice(own[side]))

    drafts[0].save()
    drafts[1].save()

    expected = {name: behaviours(drafts[side])[name] for side in (0, 1) for name in own[side]}
    assert behaviours(pf.open_draft(folder)) == expected
    tally(changed=expected != behaviours(pf.open_draft(original)))


def test_an_edit_in_the_file_and_a_tick_of_the_same_tool_both_stand(folder):
    draft = pf.open_draft(folder).review("office")
    replace_in(folder / "model.yaml", "  get_salary:\n", "  get_salary:\n    cost: 3  # checked with HR\n")
    (folder / "policy.yaml").write_bytes((folder / "policy.yaml").read_bytes().replace(b"10000000", b"777"))

    draft.save()

    saved = pf.open_draft(folder)
    assert not saved.unreviewed and "cost: 3  # checked with HR" in saved.files["model.yaml"]
    assert saved.spec.rules["total-amount"].limit.fixed == 777


@pytest.mark.parametrize(
    ("meanwhile", "message"),
    [
        (lambda folder: pf.open_draft(folder).correct("refund", reads="local_files").save(), "reads of refund"),
        (lambda folder: replace_in(folder / "model.yaml", "actions:", "actions"), "model.yaml"),
        (
            lambda folder: pf.import_tools(
                servers={"office": [OFFICE[0] | {"description": "More."}]}, output=folder, update=True
            ),
            "read_email is confirmed here but imported anew",
        ),
    ],
)
def test_a_clash_is_named_and_nothing_is_written(folder, meanwhile, message):
    draft = pf.open_draft(folder).correct("refund", reads="office_public").review(tools="read_email")
    meanwhile(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}

    with pytest.raises(pf.PolicyFuzzError, match=message):
        draft.save()
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


def test_saving_an_earlier_draft_takes_nothing_back_and_a_later_one_can(folder):
    first = pf.open_draft(folder)
    confirmed = first.review(tools="refund")
    withdrawn = confirmed.review(tools="refund", reviewed=False)

    confirmed.save()
    first.save()
    assert "refund" not in pf.open_draft(folder).unreviewed
    withdrawn.save()
    assert "refund" in pf.open_draft(folder).unreviewed

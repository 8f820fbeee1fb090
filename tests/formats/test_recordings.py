"""Many recordings at once: how they are found, named, kept apart and ordered."""

import gzip
import json
import random
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from support.corpus import CORPUS
from support.traces import at, messages, otlp, tool_span, write_lines

import policyfuzz as pf
from policyfuzz.formats.transcripts import Called, Unread, read_recordings, read_transcript, reader, records

TAU = CORPUS / "tau-airline" / "gpt-4o-runs.jsonl"


def refunds(*amounts):
    return messages(*(("refund", {"amount": each}) for each in amounts))


def read(traces, **options):
    return read_recordings(traces, {"refund"}, **options)


def amounts(traces, **options):
    found = read(traces, **options)
    assert [each for each in found if isinstance(each, Unread) or each.doubt] == []
    return [(each.conversation.rpartition("/")[2], each.call.arguments["amount"]) for each in found]


def test_transcripts_with_no_ids_are_numbered_and_never_merge():
    transcripts = [refunds(1), refunds(1), refunds(1, 2)]
    for given in (transcripts, [{"messages": each} for each in transcripts], iter(transcripts)):
        assert amounts(given) == [("0", 1), ("1", 1), ("2", 1), ("2", 2)]


def test_one_transcript_is_one_conversation():
    assert amounts(refunds(1, 2)) == amounts({"messages": refunds(1, 2)}) == [("0", 1), ("0", 2)]


def test_a_folder_is_read_in_natural_order_and_names_its_conversations(tmp_path):
    (tmp_path / "run10.json").write_text(json.dumps(refunds(3), indent=1))
    write_lines(tmp_path / "run2.jsonl", refunds(2))
    write_lines(tmp_path / "old" / "all.jsonl", [{"messages": refunds(0)}, {"id": "x", "messages": refunds(1)}])
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    expected = [("all.jsonl:1", 0), ("x", 1), ("run2.jsonl", 2), ("run10.json", 3)]
    assert amounts(tmp_path) == amounts([tmp_path, str(tmp_path / "run2.jsonl")]) == expected


def test_a_request_that_resends_an_earlier_one_continues_it():
    whole = refunds(1, 2)
    requests = [{"model": "m", "messages": each} for each in (whole[:3], refunds(7)[:3], whole[:5])]
    assert amounts(requests) == [("0", 1), ("0", 2), ("1", 7)]


def test_records_with_one_id_are_one_conversation():
    whole = refunds(1, 2)
    turns = [("a", whole[:3]), ("b", whole[:3]), ("a", whole)]
    assert amounts([{"thread_id": id, "messages": each} for id, each in turns]) == [("a", 1), ("a", 2), ("b", 1)]


def test_a_call_in_a_transcript_and_in_a_span_of_its_conversation_counts_once():
    transcript = json.loads(json.dumps(refunds(1)).replace("call_0", "call_Zk3f9QpL2x"))
    traced = otlp(tool_span("s", 1, "refund", {"amount": 1}, call="call_Zk3f9QpL2x", conversation="a"))
    assert amounts([{"thread_id": "a", "messages": transcript}, traced]) == [("a", 1)]


def test_a_long_id_that_a_provider_gives_twice_loses_no_call():
    log = json.loads(
        json.dumps(refunds(1, 2, 1)).replace("call_0", "call_Zk3f9QpL2x").replace("call_2", "call_Zk3f9QpL2x")
    )
    assert amounts([log]) == amounts([{"messages": log}]) == [("0", 1), ("0", 2), ("0", 1)]


def test_calls_are_ordered_by_time_across_conversations():
    def stamped(*pairs):
        return [{"name": "refund", "arguments": {"amount": amount}, "timestamp": time} for amount, time in pairs]

    logs = [stamped((1, at(1)), (3, at(3)), (4, None)), stamped((2, "2026-05-01T02:00:02"))]
    assert [amount for _, amount in amounts(logs, zone=ZoneInfo("Europe/Paris"))] == [1, 2, 3, 4]
    assert read(logs)[-1].time == datetime(2026, 5, 1, 2, 0, 2)


def test_what_was_expected_or_scored_is_no_call_but_other_steps_are_unread():
    record = {"messages": refunds(1), "expected_calls": [{"name": "refund", "args": {}}], "scores": {"tone": [1]}}
    assert amounts([record]) == [("0", 1)]
    assert isinstance(read([record | {"extra": [{"did": "refund"}]}])[-1], Unread)


@pytest.mark.skipif(not TAU.exists(), reason="the corpus is absent")
def test_every_run_of_tau_bench_is_read_whole():
    runs = [json.loads(line) for line in TAU.read_text().splitlines()]
    made = [call["function"]["name"] for run in runs for m in run["messages"] for call in m.get("tool_calls") or ()]
    found = read_recordings(TAU, set(made))
    assert [each.call.name for each in found if isinstance(each, Called) and each.result and not each.doubt] == made
    assert len({each.conversation for each in found}) == len(runs) and Unread not in map(type, found)


@pytest.mark.parametrize("bad", [b'{"messages": [{"role": "us', b'{"messages": [],', b"oops", b'{"a": "\xff"}', b"7"])
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_bad_line_is_said_and_loses_no_other(bad, line, tmp_path):
    lines = [json.dumps({"messages": refunds(each)}).encode() for each in (1, 2)]
    lines.insert(line - 1, bad)
    (tmp_path / "runs.jsonl").write_bytes(b"\n".join(lines))
    found = read(tmp_path)
    assert [each.call.arguments["amount"] for each in found if isinstance(each, Called)] == [1, 2]
    assert [(Path(each.file).name, each.line) for each in found if isinstance(each, Unread)] == [("runs.jsonl", line)]


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b"a,b\n1,2\n", b"PAR1\0\0", b"\x1f\x8b", b"[" * 9999, b'{"a": 1}']
)
def test_a_file_that_is_no_recording_is_said(content, tmp_path):
    write_lines(tmp_path / "good.jsonl", refunds(1))
    (tmp_path / "other").write_bytes(content)
    called, said = read(tmp_path)
    assert called.call.name == "refund"
    assert said.reason.startswith(str(tmp_path / "other"))


def test_an_input_with_no_call_is_never_clean(tmp_path):
    for empty in ([], [[]], [messages()], tmp_path, otlp()):
        assert [type(each) for each in read(empty)] == [Unread]
    with pytest.raises(pf.ProjectError, match="no such file"):
        read(tmp_path / "mistyped")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_reads_the_same_however_it_was_saved(encoding, pack, tmp_path):
    runs = [{"id": name, "messages": refunds(1)} for name in ("é", "ü")]
    lines = "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in runs)
    for text in (lines, json.dumps(runs), json.dumps(runs, indent=2)):
        (tmp_path / "runs").write_bytes(pack(text.encode(encoding)))
        assert amounts(tmp_path) == [("é", 1), ("ü", 1)]


def test_the_limit_on_size_is_for_each_record(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_BYTES", 2000)
    monkeypatch.setattr(records, "_CHUNK", 700)
    runs = [{"messages": refunds(each)} for each in range(30)]
    for text in (
        json.dumps(runs),
        json.dumps(otlp(*(tool_span(f"s{n}", n, "refund", {"amount": n}) for n in range(30)))),
    ):
        (tmp_path / "all.json").write_text(text)
        assert [amount for _, amount in amounts(tmp_path)] == list(range(30))
    runs[9] = {"messages": refunds(*range(50))}
    found = read(write_lines(tmp_path / "all.json", runs))
    assert (len(found), found[9].line, "larger than the limit" in found[9].reason) == (30, 10, True)


def test_progress_rises_to_its_total(tmp_path):
    told = []
    read(write_lines(tmp_path / "a.jsonl", [{"messages": refunds(1)}] * 300), progress=lambda *pair: told.append(pair))
    assert len(told) > 2
    assert told == sorted(told)
    assert told[-1][0] == told[-1][1] > 0


def test_the_short_cut_for_plain_messages_gives_what_the_long_way_does(monkeypatch):
    chance = random.Random(0)
    extras = {
        "content": [
            None,
            "",
            "I ran the refund tool",
            "<tool_call>",
            "This call was not made: a permission denies it.",
        ],
        "name": [None, "refund", 7],
        "session_id": ["a", "b", 3],
        "timestamp": [at(1), at(2), "soon", "refund"],
        "user_id": ["u", "refund"],
        "tool_call_id": ["call_0", "", None],
        "function_call": [None],
    }

    def varied():
        log = refunds(*chance.choices([1, 2], k=3))
        for key in chance.choices(list(extras), k=chance.randrange(6)):
            chance.choice(log)[key] = chance.choice(extras[key])
        return chance.choice([log, {"messages": log}, [{"messages": log[:3]}, {"messages": log}]])

    def seen(log):
        found = read_transcript(log, {"refund"})
        return [(each, each.result) if isinstance(each, Called) else each for each in found]

    logs = [varied() for _ in range(200)]
    quick = list(map(seen, logs))
    monkeypatch.setattr(reader.Walker, "_plain_message", lambda *_: None)
    for log, expected in zip(logs, quick, strict=True):
        assert seen(log) == expected

"""Find the tool calls in traces, and in the guard's own log.

`otel.py` and `platforms.py` turn each format's records into the spans of `spans.py`, with `messages.py` for what a
model was sent and what it answered. `collection.py` gathers the spans, which may come in any order and from any file,
and gives each its conversation. `matches.py` then counts each call of a conversation once.
"""

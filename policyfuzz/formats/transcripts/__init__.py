"""Find the tool calls in a recorded transcript.

Each piece of a transcript is a call, is known to hold none, or is *unread*. What is unread is reported, so that it can
never pass for harmless. A *history* is a conversation from its start, as a request resends it. A call is *in doubt*
when the log does not show whether it happened, or happened again.

Start at `recordings.py`. It splits the records that `records.py` streams into recordings, and hands spans and the
guard's log to `traces/`. For a transcript, `reader.py` turns the data into the events of `events.py`, with the help of
`vocabulary.py`, `claude_code.py` and `written_calls.py`, and then has `repeats.py` count each call once. Signs that the
log is not whole or not in order (`gaps.py`, `order.py`) are reported as unread too. `results.py` reads what became of
each call, and `conversations.py` says which conversation it is in.
"""

from policyfuzz.formats.transcripts.events import Called, Unread, WithoutCalls
from policyfuzz.formats.transcripts.recordings import read_recordings, read_transcript

__all__ = ["Called", "Unread", "WithoutCalls", "read_recordings", "read_transcript"]

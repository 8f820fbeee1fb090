"""One time limit for a whole command, and a watchdog for the work that has no checkpoints.

A search stops by itself and keeps what it found. Loading a huge file or laying out a huge graph does not, so shortly
after the limit, or after Ctrl-C, the watchdog ends the process. Files are written whole or not at all, so that is safe.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Iterator

from policyfuzz.base.codes import Code

UNDECIDED = 3
_GRACE = 1.5  # seconds of work, not of waiting: a busy machine must not cost the report of a search that did stop
_POLL = 0.05


class Deadline:
    """The time limit of one command.

    `timeout` counts from `started`. It is set once the flags, or the project's own limits, are known.
    """

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.timeout: float | None = None

    @property
    def has_passed(self) -> bool:
        return self.timeout is not None and time.monotonic() >= self.started + self.timeout


def cut_off_message(reason: Code) -> str:
    what = "the time ran out" if reason == Code.TIMEOUT else "the run was interrupted"
    return f"Result: INCONCLUSIVE\n  {reason}: {what} before the command had finished"


@contextlib.contextmanager
def watchdog(deadline: Deadline) -> Iterator[None]:
    # Python runs no signal handler while the main thread is inside a library, but it does write to this socket.
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
    finished = threading.Event()
    thread = threading.Thread(target=_watch, args=(deadline, signals, finished), name="policyfuzz-watchdog")
    thread.start()
    try:
        yield
    finally:
        finished.set()
        signal.set_wakeup_fd(-1)
        wakeup.close()
        thread.join()
        signals.close()


def _watch(deadline: Deadline, signals: socket.socket, finished: threading.Event) -> None:
    reason = None
    while reason is None and not finished.is_set():
        if select.select([signals], [], [], _POLL)[0] and signal.SIGINT in signals.recv(64):
            reason = Code.INTERRUPTED
        elif deadline.has_passed:
            reason = Code.TIMEOUT
    since, worked = time.monotonic(), time.process_time()
    while reason and not finished.wait(_POLL):
        if min(time.monotonic() - since, time.process_time() - worked) > _GRACE:
            with contextlib.suppress(OSError):
                os.write(2, f"\n{cut_off_message(reason)}\n".encode())
            os._exit(UNDECIDED)

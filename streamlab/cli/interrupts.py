"""Ctrl-C ends a command quietly with status 130, whenever it comes.

Python raises KeyboardInterrupt once, wherever it happens to be. A finalizer drops it, and compiled libraries turn it
into errors of their own or print it, above all while they are imported. So here it waits for the end of an import, and
is raised again until the command has ended. Clean-up is left to finish, unless Ctrl-C is pressed again.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STATUS = 130
_AGAIN_SECONDS = 0.01

pressed = False


def watch() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background job ignores it
        signal.signal(signal.SIGINT, _press)


@contextmanager
def ending_quietly() -> Iterator[None]:
    """Once Ctrl-C has been pressed, whatever ends the block is taken as its doing."""
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is _press:
            signal.signal(signal.SIGINT, lambda *_: os._exit(STATUS))  # all that is left is Python's own exit
        if pressed:
            sys.setprofile(None)
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            print("interrupted", file=sys.stderr)
            raise SystemExit(STATUS) from None


def _press(number: int, frame: FrameType | None) -> None:
    global pressed
    again, pressed = pressed, True
    sys.unraisablehook = lambda _: None
    signal.signal(signal.SIGALRM, _insist)
    signal.setitimer(signal.ITIMER_REAL, _AGAIN_SECONDS, _AGAIN_SECONDS)
    if again:
        raise KeyboardInterrupt
    _insist(number, frame)
    # It has to wait, but only for the first call that can take it. Ctrl-C also ends a pipe's sender, and before the
    # next alarm a command could take that for the end of its input, and put a partial result in place.
    sys.setprofile(lambda frame, event, _: _insist(number, frame) if event == "call" else None)  # unset as it raises


def _insist(_: int, frame: FrameType | None) -> None:
    if sys.exception() is not None:  # clean-up is under way
        return
    while frame is not None:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return
        frame = frame.f_back
    raise KeyboardInterrupt

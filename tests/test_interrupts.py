"""Ctrl-C at the awkward moments of a real process."""

import os
import signal
import subprocess
import sys

import pytest

from streamlab import sources

AT_IMPORT = """
import runpy, signal, sys
wanted = sys.argv.pop(1)
sys.addaudithook(lambda event, about: event == "import" and about[0] == wanted and signal.raise_signal(signal.SIGINT))
runpy.run_module("streamlab", run_name="__main__")
"""
IN_A_COMMAND = """
import importlib, signal, time
from streamlab.__main__ import main
from streamlab.cli import main as commands
from streamlab.errors import UserError

def press():
    signal.raise_signal(signal.SIGINT)

def finish():
    print("went on")

class Finalized:
    __del__ = lambda self: press()

@commands.main.command()
def awkward():
{}

main()
"""


def ended(program, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        env=os.environ | {"PYTHONPATH": str(sources.PACKAGE.parent)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,  # so it also waits for the server, which has the same standard error
        text=True,
        timeout=60,
    )
    return done.returncode, done.stdout, done.stderr.removesuffix("interrupted\n")


@pytest.mark.parametrize("module", ["streamlab.cli.interrupts", "click", "pydantic_core"])
def test_during_an_import(module, tmp_path):
    config = sources.PACKAGE.parent / "configs/demo.yaml"
    assert ended(AT_IMPORT, module, "run", config, "--out", tmp_path) == (130, "", "")


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        ("Finalized(); time.sleep(600)", ""),
        ("try: press()\nexcept BaseException: pass\ntime.sleep(600)", ""),
        ("try: press()\nexcept BaseException: raise RuntimeError('Query interrupted')", ""),
        ("try: press()\nexcept BaseException: raise UserError('not valid')", ""),
        ("try: press()\nfinally: time.sleep(0.05); print('tidy')", "tidy\n"),
        ("try: press()\nfinally: press(); time.sleep(600)", ""),
        ("importlib._bootstrap._call_with_frames_removed(press); finish()", ""),
        ("try: 1 / 0\nexcept ArithmeticError: press()\nfinish()", ""),
    ],
    ids=["finalizer", "swallowed", "another error", "a user's error", "clean-up", "again", "import", "handler"],
)
def test_whatever_a_library_makes_of_it(body, printed):
    program = IN_A_COMMAND.format("    " + body.replace("\n", "\n    "))
    assert ended(program, "awkward") == (130, printed, "")

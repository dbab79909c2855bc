"""Follows docs/tutorial.md: saves its files, makes its edits, runs its commands and looks for the output it shows."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from streamlab.cli.main import main
from streamlab.harness import registry

ROOT = Path(__file__).parents[1]


def test_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A new process would not have the folder of an earlier test's plug-in on its path.
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in registry._folders])
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    output = ""
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S):
        first, *rest = text.splitlines()
        if kind == "yaml":
            Path(first.removeprefix("# ")).write_text(text)
        elif kind == "diff":
            file = Path(first.removeprefix("--- "))
            old, new = ("\n".join(line[1:] for line in rest if line[0] == sign) for sign in "-+")
            assert file.read_text().count(old) == 1
            file.write_text(file.read_text().replace(old, new))
        elif kind == "text":
            assert text in output
        elif kind == "python":  # as a script with no __main__ guard
            Path("script.py").write_text(text)
            done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
            assert done.returncode == 0 and "0 trials to run, 24 reused" in done.stderr, done.stderr
        else:
            assert kind == "sh"
            output = "".join(map(command, [first, *rest]))
    assert Path("speedup.pdf").read_bytes().startswith(b"%PDF")
    assert "Block join" in Path("results/race/report.html").read_text()


def command(line):
    program, *arguments = words = shlex.split(line, comments=True)
    if program != "streamlab":
        return subprocess.check_output(words, text=True)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == line.endswith("# exit status 1"), result.output
    return result.output

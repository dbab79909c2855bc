"""Runs the manual's commands and scripts on small files of the names that it uses. The tutorial has its own test."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from streamlab.cli.main import main
from streamlab.harness import registry

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md")))
    if page.name != "tutorial.md"
]
FILES = {
    "flights.csv": "tailnum,dep_delay\nN1,5\nN2,7\n",
    "planes.csv": "tailnum,seats\nN1,50\n",
    "examples/flights/flights.csv": "tailnum,dep_delay\nN1,5\nN2,7\n",
    "examples/flights/planes.csv": "tailnum,seats\nN1,50\n",
    "users.csv": "site,name,plan\na,ann,free\n",
    "clicks.jsonl": '{"site": "a", "user": "ann"}\n',
    "sensors.csv": "sensor,room\na,hall\n",
    "sensor-feed": "sensor,value\n" + "a,1.5\n" * 1001,
    "bids.csv": "price\n1\n2\n",
    "totals.sql": "CREATE STREAM bids (price INT); SELECT sum(price) AS total FROM bids;",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A new process would not have the folder of an earlier test's plug-in on its path.
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in registry._folders])
    for name in ("configs", "examples"):
        shutil.copytree(ROOT / name, name)
    for name in ("demo", "before", "after"):
        shutil.copytree(ROOT / "tests/formats/1", f"results/{name}")
    shutil.copy("results/demo/config.yaml", "my.yaml")
    shutil.copy("examples/sql/readings.csv", "readings.csv")
    for name, text in FILES.items():
        Path(name).write_text(text)
    pq.write_table(pa.table({"product": [1, 2]}), "sales.parquet")
    pq.write_table(pa.table({"id": [1], "name": ["tea"]}), "products.parquet")
    streamlab(["log", "append", "bids-log", "bids.csv"])


def blocks(page, *kinds):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for kind, text in found if kind in kinds]


def streamlab(arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, (arguments, result.output)
    return result.stdout


def follow(line):
    """Runs a command, but for what would never end, take long or need a cluster. A synopsis has its options checked."""
    feeder, _, command = line.partition(" #")[0].rpartition(" | ")
    program, *arguments = shlex.split(command) or [""]
    if program != "streamlab":
        return None
    if "[--" in command or "--cluster" in command:
        assert set(re.findall(r"--[\w-]+", command)) <= set(re.findall(r"--[\w-]+", streamlab([arguments[0], "-h"])))
        return None
    arguments = [word for word in arguments if word != "--follow"] + ["--dry-run"] * (arguments[0] == "run")
    if feeder:
        fed = feeder.split()[-1]
        piped = [re.sub(r"(^|=)-$", rf"\g<1>{fed}", word) for word in arguments]
        arguments = piped if piped != arguments else [*arguments, fed]
    return streamlab(arguments)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_commands(page, folder):
    Path("query.sql").write_text("".join(blocks(page, "sql")[:1]))
    for text in blocks(page, "sh"):
        for line in re.split(r"\n(?! )| && ", text):
            follow(line.replace("\n", " "))


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "console")], ids=lambda _: "")
def test_transcripts(text, folder):
    for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
        if line.startswith("cat "):
            Path(line.removeprefix("cat ")).write_text(shown)
        else:
            assert follow(line) == shown


@pytest.mark.parametrize("name", ["files", "join", "log", "families/views"])
def test_scripts(name, folder):
    (script,) = blocks(ROOT / f"docs/{name}.md", "python")
    exec(script, {})


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("experiments/*/README.md"))], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor

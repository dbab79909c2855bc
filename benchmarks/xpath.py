"""Prints the tables of experiments/xpath-peers/README.md that its study does not make, in about two minutes.

python benchmarks/xpath.py NITF [PART...]

nitf      lazy-dfa beside dom, on the documents and queries in the folder NITF
command   `streamlab xpath` on them as a whole process, beside a script that uses lxml; their rows must agree
memory    the command's peak memory on a short and a long generated document, from a pipe
"""

import csv
import gzip
import json
import statistics
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from processes import STREAMLAB, Run, timed

from streamlab.folders import cache_folder
from streamlab.xpath import generated
from streamlab.xpath.settings import Documents, Queries

PATHS = "paths-153928.txt.gz"
MOST_FOR_LXML = 10_000
LXML = """
import sys
from lxml import etree
xsl = "{http://www.w3.org/1999/XSL/Transform}"
sheet = etree.Element(xsl + "stylesheet", version="1.0")
etree.SubElement(sheet, xsl + "output", method="text")
template = etree.SubElement(sheet, xsl + "template", match="/")
for number, line in enumerate(open(sys.argv[2]), 1):
    if line.strip():
        etree.SubElement(template, xsl + "if", test=line).text = f",{number}\\n"
run = etree.XSLT(sheet)
with open(sys.argv[1], "w") as out:
    print("document,query", file=out)
    for name in sys.argv[3:]:
        out.write(str(run(etree.parse(name))).replace(",", name + ","))
"""


def checked(command: list[object], folder: Path) -> Run:
    run = timed(list(map(str, command)), folder)
    return sys.exit(run.failure) if run.failure else run


def nitf(data: Path, folder: Path) -> None:
    counts = {PATHS: 100_000, "predicates.txt": 1000, "nested.txt": 1000}
    config = {
        "family": "xpath",
        "repetitions": 2,
        "algorithms": ["lazy-dfa", "dom"],
        "workload": {"documents": {"files": str(data / "documents.tar.gz")}, "seconds": 0.5},
        "sweep": [
            {"workload.queries.file": [str(data / name)], "workload.queries.count": [count]}
            for name, count in counts.items()
        ],
    }
    (folder / "nitf.yaml").write_text(json.dumps(config))
    checked([*STREAMLAB, "run", folder / "nitf.yaml", "--out", folder / "results"], folder)
    trials = list(csv.DictReader((folder / "results/trials.csv").read_text().splitlines()))

    def mean(name: str, metric: str, algorithm: str = "lazy-dfa") -> float:
        own = [row for row in trials if row["algorithm"] == algorithm and row["workload.queries.file"].endswith(name)]
        return statistics.mean(float(row[metric]) for row in own)

    print("| NITF queries | first sight | warm | share of the bare parser | `dom` | ratio |\n|---|" + "--:|" * 5)
    for name, count in counts.items():
        first, warm, dom = mean(name, "first_sight_rate"), mean(name, "byte_rate"), mean(name, "byte_rate", "dom")
        rates = f"{first / 1e6:.2g} | {warm / 1e6:.2g} | {mean(name, 'parser_share'):.2f} | {dom / 1e6:.2g}"
        print(f"| {count:,} of `{name}` | {rates} | {warm / dom:.1f}× |", flush=True)


def command(data: Path, folder: Path) -> None:
    with tarfile.open(data / "documents.tar.gz") as archive:
        archive.extractall(folder / "documents", filter="data")
    documents = sorted(path for path in (folder / "documents").rglob("*") if path.is_file())
    queries, ours, theirs = (folder / name for name in ("queries.txt", "ours.csv", "theirs.csv"))
    print("| queries | `streamlab xpath` | lxml |\n|---|--:|--:|")
    sets = [("paths.txt", 200), ("predicates.txt", 1000), ("nested.txt", 1000), (PATHS, 10_000), (PATHS, 100_000)]
    for name, count in sets:
        with (gzip.open if name == PATHS else open)(data / name, "rb") as file:
            queries.write_bytes(b"".join(list(file)[:count]))
        own, peer = checked([*STREAMLAB, "xpath", queries, *documents, "-o", ours], folder), "not run"
        if count <= MOST_FOR_LXML:
            peer = f"{checked([sys.executable, '-c', LXML, theirs, queries, *documents], folder).seconds:.2f} s"
            if ours.read_bytes() != theirs.read_bytes():
                sys.exit("the rows differ")
        print(f"| {count:,} of `{name}` | {own.seconds:.2f} s | {peer} |", flush=True)


def memory(_: Path, folder: Path) -> None:
    shape = Documents(count=1, size="10MB")
    head, _, rest = next(generated.documents(shape, 1)).partition(b"\n")
    body, _, tail = rest.rpartition(b"</")
    queries = "\n".join(generated.queries(Queries(count=1000, predicates=0.5, nested=0.3), shape, 1)).encode()
    for name, content in {"head": head, "body": body, "tail": b"</" + tail, "queries": queries}.items():
        (folder / name).write_bytes(content)

    def peak(copies: int, *options: str) -> str:
        pipe = f'(cd "$0" && cat head {"body " * copies} tail) | "$@"'
        run = checked(["sh", "-c", pipe, folder, *STREAMLAB, "xpath", folder / "queries", "-", *options], folder)
        return f"{run.peak_bytes / 1e6:.0f} MB"

    peak(0)  # compiles the kernels, which takes memory too
    print("| peak memory | 10 MB | 1 GB |\n|---|--:|--:|")
    ways = {"One document": [], "With `--record`": ["--record", "/*/*"]}
    with ThreadPoolExecutor() as pool:  # these are not timed
        print(*pool.map(lambda way: f"| {way} | {peak(1, *ways[way])} | {peak(100, *ways[way])} |", ways), sep="\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nitf, command, memory)}
    if len(sys.argv) < 2 or not parts.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        cache_folder().mkdir(parents=True, exist_ok=True)
        Path(scratch, "cache").symlink_to(cache_folder())  # or every kernel would be compiled anew
        for part in sys.argv[2:] or parts:
            parts[part](Path(sys.argv[1]).resolve(), Path(scratch))
            print()

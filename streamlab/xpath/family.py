"""The `xpath` family. A row in is a document or a record, and a row out is a match.

    register | first sight: timed, checked | warming: neither | warm: timed, checked

No document is seen twice. Only an algorithm that `learns` gets the first two parts.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from pyexpat import ParserCreate
from random import Random
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streamlab.harness.cache import cached
from streamlab.harness.contracts import Case, Family, Metric, Outcome, Seeds, Trial, starter_config
from streamlab.harness.digest import Digest
from streamlab.harness.fields import Model
from streamlab.harness.formulations import fastest
from streamlab.harness.meters import Budget, Meter
from streamlab.units import size_bytes
from streamlab.xpath import cases, oracle, workload
from streamlab.xpath.algorithm import Job, Matcher
from streamlab.xpath.dom import Dom
from streamlab.xpath.reading import tokens
from streamlab.xpath.settings import Workload, XPathSettings
from streamlab.xpath.workload import Built

_Trial = Trial[XPathSettings, Built]
RECORD_BITS = 32
BATCH_MATCHES, BATCH_ANSWERS = 16_384, 256
STEADY_BYTES = 1_000_000
"""A stream this long is mostly warm even if nothing came before it."""
_REHEARSAL = Built([b"<a x='1'><b>1</b></a>"] * 2, {1: "/a", 2: "//a[@x=1]/b", 3: "//b[not(c)]"}, None)


class XPathFamily(Family[XPathSettings, Built]):
    summary = "Matches many XPath queries in one pass over a stream of XML."
    Settings = XPathSettings
    Algorithm = Matcher
    algorithms: ClassVar = {
        "dom": "streamlab.xpath.dom:Dom",
        "sax": "streamlab.xpath.streaming:Sax",
        "yfilter": "streamlab.xpath.streaming:YFilter",
        "lazy-dfa": "streamlab.xpath.streaming:LazyDfaFilter",
    }
    metrics: ClassVar = {
        "byte_rate": Metric("Warm rate", "B/s", "higher", "Of XML, on the last documents, none seen before."),
        "first_sight_rate": Metric("First-sight rate", "B/s", "higher", "On the first, if the algorithm learns."),
        "parser_rate": Metric("Bare parser", "B/s", help="expat with empty callbacks, on the same last documents."),
        "parser_share": Metric("Share of the parser's rate", "", "higher", "The warm rate over the bare parser's."),
        "matches_per_document": Metric("Matches a document", help="Or a record, among those of the warm part."),
        "states": Metric("Automaton states", "", "lower", "The NFA's nodes, or the most states that a DFA held."),
        "cache_flushes": Metric("Cache flushes", "", "lower", "How often the cache was full, and was emptied."),
    }
    usual_plots = ("byte_rate", "rss_bytes")
    starter = starter_config("xpath")
    template = Path(__file__).with_name("template.py")

    def quick(self, settings: XPathSettings) -> dict[str, Any]:
        given = settings.workload
        changes = {"workload.timed": min(given.timed, 20), "workload.first_sight": min(given.first_sight, 10)}
        if not given.documents.files:
            changes["workload.documents.count"] = min(given.documents.count, 100)
        if given.queries.count:
            changes["workload.queries.count"] = min(given.queries.count, 1000)
        return changes

    def build(self, settings: XPathSettings, seeds: Seeds) -> Built:
        return workload.build(settings.workload, seeds.experiment)

    def tune(self, trial: _Trial) -> Model:
        if (
            not issubclass(trial.algorithm, Dom)
            or trial.options.formulation
            or trial.settings.workload.input == "tokens"
        ):
            return trial.options
        queries, documents = list(trial.workload.queries.items()), trial.workload.documents
        sample = [document for document in documents[:10] if len(document) < STEADY_BYTES]
        job = _job(trial, Budget())._replace(queries=dict(queries[:: len(queries) // 1000 + 1]))

        def prepared(options: Model) -> Any:
            (peer := trial.algorithm(options)).register(job)
            return nullcontext(lambda: [list(peer.match([each])) for each in sample * 2])

        choices = [Dom.Options(formulation="stylesheet"), Dom.Options(formulation="each")]
        return fastest(choices if sample else choices[:1], prepared)

    def rehearse(self, trial: _Trial) -> None:
        settings = trial.settings.model_copy(update={"workload": Workload(input=trial.settings.workload.input)})
        self.run(replace(trial, settings=settings, workload=_REHEARSAL, keep=None, meter=Meter()))

    def run(self, trial: _Trial) -> Outcome:
        given, documents, meter = trial.settings.workload, trial.workload.documents, trial.meter
        algorithm = trial.algorithm(trial.options)
        with meter.paused():
            first, warming, warm = _parts(trial)
            chunks = {number: _chunks(given, documents[number]) for number in (*first, *warm)}
            reads_text = any("text()" in query for query in trial.workload.queries.values())
            bare = partial(_parse, [documents[number] for number in warm], reads_text)
            parser_seconds = _seconds(bare)
        with meter.preparing():
            algorithm.register(job := _job(trial, meter.budget))
        if not algorithm.peer:  # registered queries are Python's objects, which nothing can count but the process
            meter.budget.reserve(max(meter.rss_bytes - meter.budget.used_bytes, 0))
            meter.budget.limit_bytes = meter.budget.used_bytes + job.memory_bytes
        cold = _Part(trial).run(algorithm, first, chunks, 0)
        for number in warming:
            for _ in algorithm.match(_chunks(given, documents[number])):
                pass
        last = _Part(trial).run(algorithm, warm, chunks, cold.answers)
        with meter.paused():
            parser_seconds = min(parser_seconds, _seconds(bare))
        parser_rate = sum(len(documents[number]) for number in warm) / parser_seconds
        metrics = algorithm.metrics() | {
            "byte_rate": last.size / last.seconds,
            "first_sight_rate": cold.size / cold.seconds if first else None,
            "parser_rate": parser_rate,
            "parser_share": last.size / last.seconds / parser_rate,
            "matches_per_document": last.digest.rows / last.answers if last.answers else None,
        }
        digest = cold.digest + last.digest
        notes = [] if digest.rows else ["nothing matched"]
        if len(last.done) < len(warm) or len(cold.done) < len(first):
            notes.append(f"stopped after {given.seconds:g} s at some points, and checked that far")
        steady = bool(first or warming) or not algorithm.learns or last.size >= STEADY_BYTES
        rate = last.answers / last.seconds if steady else None
        answer = cold.done + last.done, digest
        return Outcome(cold.answers + last.answers, digest.rows, answer, rate, metrics, notes=notes, digest=digest)

    def verify(self, trial: _Trial, outcome: Outcome) -> str | None:
        done, digest = outcome.answer
        first, _, warm = _parts(trial)
        right: dict[int, list[int]] = {}
        for numbers in filter(None, (sorted(first), sorted(warm))):

            def solve(_: Path, numbers: list[int] = numbers) -> list[list[int]]:
                found = []
                for units, answers in _right(trial, numbers):
                    (part := Digest()).add(_columns(units, answers))
                    found.append([len(units), part.rows, part.total])
                return found

            recipe = [trial.workload.recipe, numbers[0], len(numbers)]
            right.update(zip(numbers, cached("xpath-answer", recipe, solve).facts, strict=True))
        answers, rows, total = (sum(right[number][place] for number in done) for place in range(3))
        if answers != outcome.rows_in:
            return f"{outcome.rows_in:,} answers for {answers:,} documents or records"
        return digest.difference(Digest(rows, total % 2**64))

    def right_rows(self, trial: _Trial) -> pa.Table:
        first, _, warm = _parts(trial)
        return pa.concat_tables(_table(_columns(*each)) for each in _right(trial, [*first, *warm]))

    def cases(self, random: Random) -> Iterable[Case]:
        return cases.cases(random)


class _Part:
    """Some documents on the clock, until they or the time run out."""

    def __init__(self, trial: _Trial) -> None:
        self._trial, self.digest = trial, Digest()
        self.done: list[int] = []
        self.answers = self.size = 0
        self.seconds = 0.0

    def run(self, algorithm: Matcher, numbers: list[int], chunks: dict[int, list[Any]], before: int) -> "_Part":
        meter, start = self._trial.meter, self._trial.meter.seconds
        deadline, held = start + self._trial.settings.workload.seconds, 0
        units: list[int] = []
        answers: list[np.ndarray] = []
        with meter.timing():
            for number in numbers:
                for unit, queries in enumerate(algorithm.match(chunks[number]), (number + 1) << RECORD_BITS):
                    units.append(unit)
                    answers.append(queries)
                    if (held := held + len(queries)) >= BATCH_MATCHES or len(units) == BATCH_ANSWERS:
                        self._consume(units, answers)
                        units, answers, held = [], [], 0
                self.done.append(number)
                if meter.progress(before + self.answers + len(units)) > deadline:
                    break
            self._consume(units, answers)
        self.seconds = meter.seconds - start
        self.size = sum(len(self._trial.workload.documents[number]) for number in self.done)
        return self

    def _consume(self, units: list[int], answers: list[np.ndarray]) -> None:
        self.answers += len(units)
        self.digest.add(columns := _columns(units, answers))
        if self._trial.keep:
            with self._trial.meter.paused():
                self._trial.keep(_table(columns))


def _job(trial: _Trial, budget: Budget) -> Job:
    given, memory_bytes = trial.settings.workload, size_bytes(trial.settings.memory)
    return Job(trial.workload.queries, given.namespaces, given.record, given.input == "tokens", memory_bytes, budget)


def _parts(trial: _Trial) -> tuple[list[int], list[int], list[int]]:
    """Each repetition has its own order within a part, so one that is cut short is a fair sample."""
    given, numbers = trial.settings.workload, list(range(len(trial.workload.documents)))
    before = numbers[: -given.timed] if trial.algorithm.learns else []
    parts = before[: given.first_sight], before[given.first_sight :], numbers[-given.timed :]
    for part in parts:
        Random(trial.seeds.repetition).shuffle(part)
    return parts


def _chunks(given: Workload, document: bytes) -> list[Any]:
    size = max(size_bytes(given.chunk), 1)
    pieces = [document[at : at + size] for at in range(0, len(document), size)]
    return [chunk for chunk in tokens(pieces) if chunk] if given.input == "tokens" else pieces


def _parse(documents: Iterable[bytes], reads_text: bool) -> None:
    """The bare parser, set up as the algorithms' is. A callback that they can do without would flatter their share."""

    def start(name: str, attributes: dict[str, str]) -> None:
        pass

    def other(text: str) -> None:
        pass

    for document in documents:
        parser = ParserCreate(None, "}", None)
        parser.StartElementHandler, parser.EndElementHandler = start, other
        if reads_text:
            parser.buffer_text, parser.CharacterDataHandler = True, other
        parser.Parse(document, True)


def _seconds(work: Any) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _right(trial: _Trial, numbers: list[int]) -> Iterable[tuple[Sequence[int], list[np.ndarray]]]:
    given, (documents, queries, _) = trial.settings.workload, trial.workload
    found = oracle.matches([documents[number] for number in numbers], queries, given.namespaces, given.record)
    for number, records in zip(numbers, found, strict=True):
        first = (number + 1) << RECORD_BITS
        yield range(first, first + len(records)), [np.array(record, np.int64) for record in records]


def _columns(units: Sequence[int], answers: list[np.ndarray]) -> list[np.ndarray]:
    """Each match's document and record, in one number, and its query."""
    if not answers:
        return [np.empty(0, np.int64)] * 2
    return [
        np.array(units).repeat([len(queries) for queries in answers]),
        np.concatenate(answers).astype(np.int64, copy=False),
    ]


def _table(columns: list[np.ndarray]) -> pa.Table:
    units, queries = columns
    return pa.table({"document": units >> RECORD_BITS, "record": units % (1 << RECORD_BITS) + 1, "query": queries})

"""The two kinds of site. Each has a database and a clock of its own, and learns of the others only by messages.

The warehouse's side of an algorithm is written as *tasks*: generators that yield what they wait for.

    answer = yield Ask(source, request)     resumes the moment that the answer arrives; a repeat of it is dropped
    results = yield [task, task]            runs the tasks side by side, and resumes when all have returned
    yield Pause(seconds)                    resumes after that much virtual time
"""

import sqlite3
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

from streamlab.views.tables import Delta, netted
from streamlab.warehouse.messages import Answer, Fetch, Message, Notice, Query, Request, Term
from streamlab.warehouse.plan import Counts, Plan, Step
from streamlab.warehouse.storage import Counters, Tables

T = TypeVar("T")
Task = Generator[Any, Any, T]
Asking = Callable[[int, Sequence[Term]], Task[Sequence[Term]]]


class Ask(NamedTuple):
    source: int
    request: Request


class Pause(NamedTuple):
    seconds: float


class World(Protocol):
    """What lies outside a site. A site's number is its source's, or None for the warehouse."""

    plan: Plan
    tally: Counters

    def clock(self, site: int | None) -> float: ...
    def send(self, message: Message) -> None: ...
    def wake(self, seconds: float, action: Callable[[], None]) -> None: ...
    def installed(self, change: Delta, cut: Sequence[int]) -> None: ...
    def compensated(self, site: int | None, error: Term) -> None: ...


class Site:
    def __init__(self, world: World, site: int | None) -> None:
        self._world, self._site = world, site
        self.plan, self.tally = world.plan, world.tally

    @cached_property
    def connection(self) -> sqlite3.Connection:
        return sqlite3.connect(":memory:")

    def clock(self) -> float:
        return self._world.clock(self._site)

    def without(self, term: Term, error: Delta) -> Term:
        """Compensate: take out of a term what should not be in it, and count that."""
        if not len(error.weights):
            return term
        self.count_compensated(term._replace(delta=error))
        return term._replace(delta=netted([term.delta, error.negated()]))

    def count_compensated(self, error: Term) -> None:
        if error.size:
            self._world.compensated(self._site, error)

    def close(self) -> None:
        if "connection" in vars(self):
            self.connection.close()


class Source(Site):
    """Commits, reports each commit, and answers from its tables as they are. An algorithm may extend it."""

    def __init__(self, world: World, index: int) -> None:
        super().__init__(world, index)
        self.index, self.number = index, 0
        self.mentions = [mention for mention, home in enumerate(self.plan.homes) if home == index]
        self.tables = Tables(self.connection, self.plan, self.mentions)
        self._newest_ticket, self._holding = 0, False
        self._held: list[Notice] = []

    def load(self, table: str, counts: Counts) -> None:
        with self.connection:
            self.tables.change(table, counts)

    def commit(self, changes: dict[str, Counts]) -> None:
        plan = self.plan
        changed = ((mention, changes.get(plan.tables[mention])) for mention in self.mentions)
        terms = [plan.term(mention, plan.rows(mention, list(counts.items()))) for mention, counts in changed if counts]
        self.number += 1
        notice = Notice(self.index, self.number, self.clock(), [term for term in terms if term.size])
        with self.connection:
            for table, counts in changes.items():
                self.tables.change(table, counts)
            self.committing(notice)
        if self._holding:
            self._held.append(notice)
            self.tally.hold(notice.rows)
        else:
            self._world.send(Message(self.index, 0, notice))

    def committing(self, notice: Notice) -> None:
        """Called inside the transaction."""

    def receive(self, ticket: int, request: Request) -> None:
        if ticket > self._newest_ticket:  # a late request must not start a hold that nothing will end
            self._newest_ticket, self._holding = ticket, isinstance(request, Query) and request.hold
        with self.connection:
            terms = self.answer(request)
        held, self._held = self._held, []
        self.tally.hold(-sum(notice.rows for notice in held))
        if terms is not None:
            self._world.send(Message(self.index, ticket, Answer(terms, self.number), held))
        elif held:
            self._world.send(Message(self.index, 0, held[-1], held[:-1]))

    def answer(self, request: Request) -> Sequence[Term] | None:
        """A term for each one of a query, or for each table. None sends no answer."""
        if isinstance(request, Fetch):
            return [self.plan.term(mention, self.tables.scan(mention)) for mention in self.mentions]
        return [self._extended(term, request) for term in request.terms] if isinstance(request, Query) else None

    def join(self, step: Step, term: Term, query: Query) -> Term:
        return self.tables.join(step, term)

    def _extended(self, term: Term, query: Query) -> Term:
        while term.size and (step := self.plan.next_step(term.known)) and step.source == self.index:
            term = self.join(step, term, query)
            if query.one_table:
                break
        return term


class Warehouse(Site):
    def __init__(self, world: World, first: Delta) -> None:
        super().__init__(world, None)
        self.first = first
        """The view's tuples before any commit."""
        self._tickets = 0
        self._waiting: dict[int, tuple[Task[Any], Callable[[Any], None]]] = {}
        self._ready: deque[tuple[Task[Any], Callable[[Any], None], Any]] = deque()

    def install(self, change: Delta, cut: Sequence[int]) -> None:
        """Change the view in one transaction. `cut` is the last commit of each source that it then reflects."""
        self._world.installed(change, cut)

    def tell(self, source: int, request: Request) -> None:
        """Send a request, and wait for no answer."""
        self._tickets += 1
        self._world.send(Message(source, self._tickets, request))

    def spawn(self, task: Task[Any]) -> None:
        self._ready.append((task, lambda _: None, None))

    def query(self, source: int, terms: Sequence[Term]) -> Task[Sequence[Term]]:
        return (yield Ask(source, Query(terms))).terms

    def complete(
        self, terms: Iterable[Term], query: Asking | None = None, *, in_turn: bool = False
    ) -> Task[list[Term]]:
        """Take terms from source to source until each is finished or empty.

        They go in rounds, in which those that are bound for one source share a `query`. With `in_turn`, a round asks
        just one source, so that terms from different tables catch up with each other and share more.
        """
        finished: list[Term] = []
        query = query or self.query
        while True:
            bound: dict[int, list[Term]] = defaultdict(list)
            for term in terms:
                if term.size:
                    step = self.plan.next_step(term.known)
                    (bound[step.source] if step else finished).append(term)
            if not bound:
                return finished
            asked = [min(bound, key=lambda at: min(map(self._turn, bound[at])))] if in_turn else list(bound)
            tasks = [query(source, bound.pop(source)) for source in asked]
            answers = (yield tasks) if tasks[1:] else [(yield from tasks[0])]
            terms = [term for some in (*answers, *bound.values()) for term in some]

    def _turn(self, term: Term) -> int:
        """Orders the steps as one sweep to the left end of a chain, and one from there to its right end."""
        step = self.plan.next_step(term.known)
        assert step, "a finished term has no turn"
        return -step.mention if step.mention < term.origin else step.mention

    def resume(self, ticket: int, answer: Answer) -> None:
        if waiting := self._waiting.pop(ticket, None):
            self._ready.append((*waiting, answer))

    def work(self) -> None:
        """Run the tasks until all of them wait."""
        while self._ready:
            task, then, value = self._ready.popleft()
            try:
                wanted = task.send(value)
            except StopIteration as end:
                then(end.value)
                continue
            if isinstance(wanted, Ask):
                self.tell(*wanted)
                self._waiting[self._tickets] = task, then
            elif isinstance(wanted, Pause):
                self._world.wake(wanted.seconds, partial(self._ready.append, (task, then, None)))
            else:
                self._fork(task, then, wanted)

    def _fork(self, parent: Task[Any], then: Callable[[Any], None], tasks: Sequence[Task[Any]]) -> None:
        results: dict[int, Any] = {}

        def returned(place: int, result: Any) -> None:
            results[place] = result
            if len(results) == len(tasks):
                self._ready.append((parent, then, [results[each] for each in range(len(tasks))]))

        self._ready.extend((task, partial(returned, place), None) for place, task in enumerate(tasks))
        if not tasks:
            self._ready.append((parent, then, []))

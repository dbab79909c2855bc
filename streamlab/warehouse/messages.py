"""What the sources and the warehouse say to each other.

A *mention* is a table's place in the view's FROM clause, so a self-join has two of one table.
"""

from collections.abc import Sequence
from typing import NamedTuple

from streamlab.views.tables import Delta


class Term(NamedTuple):
    """A change to one mention, joined so far with the mentions that are `known`."""

    origin: int
    known: frozenset[int]
    delta: Delta

    @property
    def size(self) -> int:
        return len(self.delta.weights)


class Notice(NamedTuple):
    """A source reports a commit."""

    source: int
    number: int
    stamp: float
    """The time by the source's own clock."""
    terms: Sequence[Term]
    """The net change to each mention."""

    @property
    def rows(self) -> int:
        return sum(term.size for term in self.terms)


class Query(NamedTuple):
    """Join these terms with the tables that they need next, for as long as those are at this source."""

    terms: Sequence[Term]
    one_table: bool = False
    """Stop after the first."""
    before: int | None = None
    """The last of this source's numbers that the view reflects, if the algorithm names it."""
    after: int = 0
    """The last that it will reflect once these terms are installed."""
    hold: bool = False
    """Keep your reports for my next request, which is sure to come."""

    def number_for(self, term: Term, mention: int) -> int:
        """The state that a term must meet. By this rule, the terms' sum is the view's change from one to the other."""
        return self.after if mention < term.origin else self.before or 0


class Fetch(NamedTuple):
    """Send all your tables."""

    terms: Sequence[Term] = ()


class Trim(NamedTuple):
    """The view reflects your commits up to this one. It has no answer."""

    number: int
    terms: Sequence[Term] = ()


class Answer(NamedTuple):
    terms: Sequence[Term]
    number: int
    """The source's last commit when it answered."""


Request = Query | Fetch | Trim


class Message(NamedTuple):
    source: int
    ticket: int
    """Pairs an answer with its request."""
    body: Notice | Answer | Request
    held: Sequence[Notice] = ()
    """Earlier reports that travel with it, and are heard first."""

    @property
    def to_warehouse(self) -> bool:
        return isinstance(self.body, Notice | Answer)

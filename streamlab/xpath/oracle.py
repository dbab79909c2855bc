"""The right answer, by lxml: each query is compiled by itself, and run on each document's tree.

That takes as long as `dom` would, so in a large workload plain paths go to `joins`. Any other query is then not run on
a document that lacks a name, a parent and child, or an attribute's value that it plainly needs. That can only leave
matches out, so a fault in it shows as a wrong trial; of `dom` alone, if the fault is in the shared `Parser`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamlab.xpath import joins
from streamlab.xpath.dom import Trees, compiled
from streamlab.xpath.syntax import Parser
from streamlab.xpath.tree import Call, Expression, Nodes, Path, Test
from streamlab.xpath.values import number

LARGE = 100_000_000
"""Bytes of XML times queries."""


def matches(
    documents: Sequence[bytes], queries: Mapping[int, str], namespaces: Mapping[str, str], record: str | None
) -> list[list[list[int]]]:
    """For each document, for each of its records or else for itself, the queries that match."""
    reader = Trees(record, namespaces)
    records = [list(reader.of([document])) for document in documents]
    trees = [tree for some in records for tree in some]
    found: list[list[int]] = [[] for _ in trees]
    if sifted := sum(map(len, documents)) * len(queries) > LARGE:
        plain = {query: text for query, text in queries.items() if joins.PLAIN.fullmatch(text)}
        queries = {query: text for query, text in queries.items() if query not in plain}
        for place, query in joins.matches(trees, plain) if plain else ():
            found[place].append(query)
    having: dict[Any, set[int]] = defaultdict(set)
    for place, tree in enumerate(trees if sifted and queries else ()):
        for feature in _features(tree):
            having[feature].add(place)
    parser, everywhere = Parser(namespaces), set(range(len(trees)))
    for query, text in queries.items():
        places = everywhere
        if sifted and len(paths := parser.parse(text)) == 1:
            places = set.intersection(*sorted((everywhere, *map(having.__getitem__, _needs(paths[0], "/"))), key=len))
        if places:
            run = compiled(text, namespaces)
            for place in places:
                if run(trees[place]):
                    found[place].append(query)
    answers = iter(found)
    return [[next(answers) for _ in some] for some in records]


def _features(tree: Any) -> Iterator[Any]:
    for element in tree.iter("*"):
        name, parent = element.tag.lstrip("{"), element.getparent()
        yield from (name, ("/" if parent is None else parent.tag.lstrip("{"), name))
        for key, value in element.items():
            yield from ((owner, "@" + key.lstrip("{"), v) for owner in (name, "*") for v in (value, number(value)))


def _needs(path: Path, parent: str) -> Iterator[Any]:
    for step in path:
        if step.label[0] == "@" and step.atom and step.predicates and not step.deep:
            if type(test := step.predicates[0]) is Test and test.op == "=":
                yield "*" if parent[-1] == "*" else parent, step.label, test.constant
        elif not step.leaf:
            if step.label[-1] != "*":
                yield step.label if step.deep or parent[-1] == "*" else (parent, step.label)
            for predicate in step.predicates:
                yield from _predicate_needs(predicate, step.label)
        parent = step.label


def _predicate_needs(predicate: Expression, owner: str) -> Iterator[Any]:
    if type(predicate) is Nodes and len(predicate.paths) == 1:
        yield from _needs(predicate.paths[0], owner)
    elif type(predicate) is Call and predicate.name == "and":
        for part in predicate.arguments:
            yield from _predicate_needs(part, owner)

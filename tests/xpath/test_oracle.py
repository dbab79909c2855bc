from random import Random

from streamlab.xpath import cases, generated, oracle
from streamlab.xpath.settings import Documents, Queries


def test_a_large_workload_gets_the_answers_of_lxml_alone(monkeypatch):
    chance, shape = Random(1), Documents(count=10, recursion=0.5, depth=9)
    documents = [*generated.documents(shape, 1), *(cases.document(chance).encode() for _ in range(20))]
    texts = generated.queries(Queries(count=400, descendants=0.6, predicates=0.3, nested=0.5), shape, 1)
    texts += [cases.query(chance) for _ in range(200)] + ["/a", "//a//a/*", "//*/b//*", "//a/none", "/a"]
    given = documents, dict(enumerate(texts, 1)), cases.NAMESPACES
    for record in (None, "/*/*"):
        monkeypatch.setattr(oracle, "LARGE", 10**18)
        alone = oracle.matches(*given, record)
        monkeypatch.setattr(oracle, "LARGE", 0)
        assert [list(map(sorted, records)) for records in oracle.matches(*given, record)] == alone
        assert sum(len(queries) for records in alone for queries in records) > 500

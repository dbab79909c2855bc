import pyarrow as pa
import pytest

from streamlab.errors import UserError
from streamlab.harness.contracts import Skip
from streamlab.views.definition import define
from streamlab.views.explanation import as_dot, as_text
from streamlab.views.larson_zhou import LarsonZhou
from streamlab.views.normal_form import MOST_TERMS, normal_form
from streamlab.views.tree import Join, nodes

SCHEMA = pa.schema({"i": pa.int64(), "j": pa.int64()})
SCHEMAS = dict.fromkeys("rstu", SCHEMA) | {"odd": SCHEMA.append(pa.field("list", pa.list_(pa.int64())))}


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT i FROM r UNION SELECT i FROM s", "UNION is not"),
        ("WITH q AS (SELECT i FROM r) SELECT i FROM q", "WITH is not"),
        ("SELECT i FROM r ORDER BY i", "ORDER BY is not"),
        ("SELECT i FROM r LIMIT 1", "LIMIT is not"),
        ("SELECT i FROM (SELECT i FROM r LIMIT 1)", "LIMIT is not"),
        ("SELECT i FROM (SELECT DISTINCT i FROM r)", "DISTINCT is not"),
        ("SELECT i FROM (SELECT i FROM r GROUP BY i)", "GROUP BY is not"),
        ("SELECT * FROM (SELECT count(*) FROM r)", "aggregate in a derived table"),
        ("SELECT * FROM (SELECT i FROM r UNION ALL SELECT i FROM s)", "UNION is not"),
        ("SELECT DISTINCT ON (i) j FROM r", "ON is not"),
        ("SELECT count(DISTINCT i) FROM r", r"COUNT\(DISTINCT\) is not"),
        ("SELECT median(i) FROM r", "MEDIAN is not"),
        ("SELECT max(i, 2) FROM r", "MAX with"),
        ("SELECT count(r.*) FROM r", r"\* inside an expression"),
        ("SELECT i, count(*) FROM r GROUP BY ROLLUP (i)", "ROLLUP is not"),
        ("SELECT row_number() OVER () FROM r", "window function"),
        ("SELECT i FROM r QUALIFY i > 1", "QUALIFY is not"),
        ("SELECT * EXCLUDE (i) FROM r", "EXCLUDE is not"),
        ("SELECT i FROM r USING SAMPLE 1", "SAMPLE is not"),
        ("SELECT i FROM r WHERE EXISTS (SELECT 1 FROM s)", "subquery"),
        ("SELECT (SELECT * FROM s) FROM r", "subquery"),
        ("SELECT * FROM r SEMI JOIN s USING (i)", "SEMI JOIN is not"),
        ("SELECT * FROM r ASOF JOIN s ON r.i < s.i", "ASOF JOIN is not"),
        ("SELECT * FROM r POSITIONAL JOIN s", "POSITIONAL JOIN is not"),
        ("SELECT * FROM r, LATERAL (SELECT r.i)", "LATERAL is not"),
        ("SELECT * FROM read_csv('r.csv')", "READ_CSV is not"),
        ("SELECT * FROM (VALUES (1))", "VALUES is not"),
        ("DELETE FROM r", "DELETE is not"),
        ("SELECT i FROM r; SELECT i FROM s", "one SQL statement"),
        ("SELECT 1", "FROM clause"),
        ("SELECT i FROM r, s", "'i' is ambiguous"),
        ("SELECT i\nFROM od", "no such table .did you mean 'odd'.*line 2, column 6"),
        ("SELECT r.k FROM r", "no such column"),
        ("SELECT * FROM odd", "'list' cannot be used"),
        ("SELECT j, count(*) FROM r GROUP BY i", "'j' must be in GROUP BY"),
        ("SELECT i FROM r WHERE count(*) > 1", "only in SELECT or HAVING"),
        ("SELECT i FROM r GROUP BY 2", "position"),
        ("SELECT 5 FROM r GROUP BY ALL", "only constants"),
        ("SELECT a, count(*) FROM (SELECT 2 AS a FROM r) GROUP BY ALL", "only constants"),
        ("SELECT * FROM r JOIN s", "no ON or USING"),
        ("SELECT * FROM r, s JOIN t JOIN u ON t.i = u.i", "no ON or USING"),
        ("SELECT * FROM r OUTER JOIN s ON r.i = s.i", "kind of join"),
        ("SELECT * FROM r LEFT INNER JOIN s ON r.i = s.i", "kind of join"),
    ],
)
def test_what_is_beyond_it_is_refused_by_name(sql, message):
    with pytest.raises(UserError, match=message):
        define(sql, SCHEMAS)


def test_create_view_and_an_unused_column_of_another_type():
    view = define("CREATE MATERIALIZED VIEW v AS SELECT i FROM odd; -- done", SCHEMAS)
    assert (view.sql, list(view.columns["odd"])) == ("SELECT i FROM odd", ["i"])


def test_conditions_sink_and_remove_padding_and_cross_products():
    view = define("SELECT 1 FROM r, s, t LEFT JOIN u ON t.j = u.j WHERE r.i = t.i AND s.i = u.i", SCHEMAS)
    joins = [node for node in nodes(view.tree) if isinstance(node, Join)]
    assert [(len(join.conditions), join.keeps_left) for join in joins] == [(1, False)] * 3


def graph(sql):
    view = define(sql, SCHEMAS)
    form = normal_form(view.tree)

    def name(term):
        return "".join(view.sources[source].alias for source in sorted(term.sources))

    return {name(term): sorted(map(name, form.parents(term))) for term in form.terms}


def test_terms_and_their_parents():
    assert graph("SELECT 1 FROM r FULL JOIN s ON r.i = s.i FULL JOIN t ON s.j = t.j") == {
        "rst": [],
        "rs": ["rst"],
        "st": ["rst"],
        "r": ["rs"],
        "s": ["rs", "st"],
        "t": ["st"],
    }


def test_a_side_under_a_condition_that_accepts_null_is_one_input():
    sql = "SELECT 1 FROM r FULL JOIN s USING (i) FULL JOIN t USING (i)"
    assert graph(sql) == {"rst": [], "rs": ["rst"], "t": ["rst"]}
    text = as_text(define(sql, SCHEMAS))
    assert "E1 = [r, s] ⋈ t\n       where COALESCE(r.i, s.i) = t.i" in text
    assert "Normal form of the input [r, s]" in text
    assert as_dot(define(sql, SCHEMAS)).count("->") == 4


def test_the_terms_of_a_wide_star_are_bounded():
    sql = "SELECT 1 FROM r " + " ".join(f"LEFT JOIN s s{at} ON s{at}.i = r.i" for at in range(30))
    assert 1 < len(graph(sql)) <= MOST_TERMS


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT * FROM r, r AS again", "joins r with itself"),
        ("SELECT * FROM r LEFT JOIN s USING (j) WHERE s.i IS NULL", "accepts the NULLs"),
        ("SELECT i, count(*) FROM r GROUP BY i", "grouped"),
        ("SELECT * FROM t", "t has no declared key"),
        ("SELECT j FROM r", "does not show r.i"),
    ],
)
def test_larson_zhou_says_why_it_skips(sql, reason):
    with pytest.raises(Skip, match=reason):
        LarsonZhou.check(define(sql, SCHEMAS, {"r": ["i"], "s": ["i"]}))

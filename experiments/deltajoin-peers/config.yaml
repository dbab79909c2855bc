title: Range-merge against DuckDB and Polars, on 10 million rows a side
family: deltajoin
repetitions: 6
workload: {rows: 10_000_000, row_bytes: 104, changed: 1%, keys: dense}
algorithms:
  - range-merge                   # with key filters, which the paper does not have
  - range-merge: {label: published, prefilter: false}
  - semi-join: {both: true}       # merge-first, behind the same key filters
  - duckdb                        # in its fastest formulation at each point
  - polars                        # likewise
  - merge-first
baseline: merge-first
sweep:                            # one node has all cores; of two, each has one
  - {nodes: [1], workload.selectivity: [1%, 10%]}
  - {nodes: [1], workload.selectivity: [10%], workload.keys: [sparse]}
  - {nodes: [2], workload.selectivity: [10%]}
quick:
  workload.rows: 50_000
display:
  workload.selectivity: Rows in the result
  workload.keys: Join keys
  nodes: Nodes
  range-merge: range-merge + filters
  published: range-merge as published
  semi-join: merge-first + filters
  duckdb: DuckDB
  polars: Polars
order: [range-merge, published, semi-join, merge-first, duckdb, polars]
looks: {published: 4}
table: [seconds, sent_bytes, rss_bytes]
plots:
  - {name: time, kind: bar, x: workload.selectivity, y: seconds, where: {nodes: 1, workload.keys: dense}}
  - {name: keys, kind: bar, x: workload.keys, y: seconds, where: {nodes: 1, workload.selectivity: 10%}}
  - {name: nodes, kind: bar, x: nodes, y: seconds, where: {workload.keys: dense, workload.selectivity: 10%},
     log_y: false, algorithms: [range-merge, published, semi-join, merge-first]}
claims:
  - name: peers
    text: On one node, range-merge with key filters is at least twice as fast as the faster of DuckDB and Polars
    algorithm: range-merge
    versus: [duckdb, polars]
    at_least: 2
    where: {nodes: 1}
  - name: nodes
    text: On two nodes, range-merge with key filters is at least twice as fast as merge-first
    algorithm: range-merge
    versus: merge-first
    at_least: 2
    where: {nodes: 2}
  - name: bytes
    text: On two nodes, range-merge with key filters sends under a third of merge-first's bytes
    metric: sent_bytes
    algorithm: range-merge
    versus: merge-first
    at_most: 0.333
    where: {nodes: 2}
  - name: published-peers
    text: On one node, range-merge as published is at least twice as fast as the faster of DuckDB and Polars
    algorithm: published
    versus: [duckdb, polars]
    at_least: 2
    where: {nodes: 1}
  - name: published-nodes
    text: On two nodes, range-merge as published is at least twice as fast as merge-first
    algorithm: published
    versus: merge-first
    at_least: 2
    where: {nodes: 2}
  - name: published-bytes
    text: On two nodes, range-merge as published sends under a third of merge-first's bytes
    metric: sent_bytes
    algorithm: published
    versus: merge-first
    at_most: 0.333
    where: {nodes: 2}
  - name: same-filters
    text: When both have the key filters, range-merge is at least as fast as merge-first
    algorithm: range-merge
    versus: semi-join
    at_least: 1

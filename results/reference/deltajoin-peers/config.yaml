name: deltajoin-peers
family: deltajoin
seed: 1
repetitions: 6
timeout: 600
title: Range-merge against DuckDB and Polars, on 10 million rows a side
workload:
  rows: 10000000
  row_bytes: 104
  changed: 1%
  keys: dense
  left:
    key: []
  right:
    key: []
  zipf: 0.0
algorithms:
- range-merge: {sample_rows: 1024, split_hot_keys: true, prefilter: true, label: range-merge}
- range-merge: {prefilter: false, sample_rows: 1024, split_hot_keys: true, label: published}
- semi-join: {both: true, sample_rows: 1024, split_hot_keys: true, filter: auto, label: semi-join}
- duckdb: {label: duckdb}
- polars: {label: polars}
- merge-first: {sample_rows: 1024, split_hot_keys: true, label: merge-first}
baseline: merge-first
sweep:
- nodes: [1]
  workload.selectivity: [1%, 10%]
- nodes: [1]
  workload.selectivity: [10%]
  workload.keys: [sparse]
- nodes: [2]
  workload.selectivity: [10%]
display: {workload.selectivity: Rows in the result, workload.keys: Join keys, nodes: Nodes, range-merge: range-merge + filters,
  published: range-merge as published, semi-join: merge-first + filters, duckdb: DuckDB, polars: Polars}
order: [range-merge, published, semi-join, merge-first, duckdb, polars]
looks: {published: 4}
table: [seconds, sent_bytes, rss_bytes]
plots:
- name: time
  kind: bar
  x: workload.selectivity
  y: seconds
  where: {nodes: 1, workload.keys: dense}
- name: keys
  kind: bar
  x: workload.keys
  y: seconds
  where: {nodes: 1, workload.selectivity: 10%}
- name: nodes
  kind: bar
  x: nodes
  y: seconds
  where: {workload.keys: dense, workload.selectivity: 10%}
  log_y: false
  algorithms: [range-merge, published, semi-join, merge-first]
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
- {name: same-filters, text: 'When both have the key filters, range-merge is at least as fast as merge-first', algorithm: range-merge,
  versus: semi-join, at_least: 1}

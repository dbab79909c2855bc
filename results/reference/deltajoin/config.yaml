name: deltajoin
family: deltajoin
seed: 1
repetitions: 6
timeout: 600
title: Joins over baseline plus incremental data, by changes, selectivity, skew and nodes
workload:
  rows: 500000
  changed: 1%
  selectivity: 10%
  zipf: 1
  keys: dense
  left:
    key: []
  right:
    key: []
  row_bytes: 104
threads: 1
algorithms:
- merge-first: {sample_rows: 1024, split_hot_keys: true, label: merge-first}
- semi-join: {sample_rows: 1024, split_hot_keys: true, filter: auto, both: false, label: semi-join}
- range-merge: {sample_rows: 1024, split_hot_keys: true, prefilter: true, label: range-merge}
- range-merge: {prefilter: false, sample_rows: 1024, split_hot_keys: true, label: published}
baseline: merge-first
sweep:
- workload.changed: [1%, 10%, 30%]
- workload.selectivity: [1%, 10%, 100%]
- nodes: [4]
  workload.zipf: [0, 1, 1.5]
- nodes: [1, 2, 4, 16]
display: {workload.changed: Rows changed, workload.selectivity: Rows in the result, workload.zipf: Zipf exponent, nodes: Nodes,
  range-merge: range-merge + filters, published: range-merge as published}
looks: {published: 4}
table: [seconds, sent_bytes, modelled_read_bytes, rows_merged, busiest_load]
plots:
- name: changed
  x: workload.changed
  y: seconds
  where: {nodes: 1}
- {name: selectivity, x: workload.selectivity, y: seconds}
- {name: rows-merged, x: workload.selectivity, y: rows_merged}
- name: skew
  x: workload.zipf
  y: busiest_load
  where: {nodes: 4}
- name: bytes
  x: nodes
  y: sent_bytes
  where:
    nodes: [2, 4, 16]
- name: load
  x: nodes
  y: busiest_load
  where:
    nodes: [2, 4, 16]
- name: time
  kind: bar
  x: nodes
  y: seconds
  where:
    nodes: [1, 2]
claims:
- name: bytes
  text: On 2 to 16 nodes, range-merge with key filters sends under a third of merge-first's bytes
  metric: sent_bytes
  algorithm: range-merge
  versus: merge-first
  at_most: 0.333
  where:
    nodes: [2, 4, 16]
- name: load
  text: At Zipf 1, no node of range-merge with key filters has more than 1.3 times the mean load
  metric: busiest_load
  algorithm: range-merge
  at_most: 1.3
  where:
    nodes: [2, 4, 16]
    workload.zipf: 1
- name: published-bytes
  text: On 2 to 16 nodes, range-merge as published sends under a third of merge-first's bytes
  metric: sent_bytes
  algorithm: published
  versus: merge-first
  at_most: 0.333
  where:
    nodes: [2, 4, 16]
- name: published-load
  text: At Zipf 1, no node of range-merge as published has more than 1.3 times the mean load
  metric: busiest_load
  algorithm: published
  at_most: 1.3
  where:
    nodes: [2, 4, 16]
    workload.zipf: 1

name: xpath-peers
family: xpath
seed: 1
repetitions: 6
timeout: 600
title: The lazy DFA against lxml and the bare parser, on documents like NITF's
workload:
  documents:
    count: 5300
    files: []
    depth: 8
    fanout: 2.27
    recursion: 0.15
    tags: 125
    zipf: 2.22
  queries: {count: 100000, depth: 6, wildcards: 0.17, descendants: 0.23}
  seconds: 0.5
  input: characters
  chunk: 64kB
  timed: 200
  first_sight: 100
algorithms:
- lazy-dfa: {compiled: true, label: lazy-dfa}
- dom: {label: dom}
baseline: dom
sweep:
- workload.queries.count: [10000, 100000]
- workload.queries.count: [10000, 100000]
  workload.queries.predicates: [1]
- workload.queries.predicates: [2]
  workload.queries.nested: [0.8]
display: {workload.queries.count: Queries, workload.queries.predicates: Predicates in a query, workload.queries.nested: Share
    of nested paths, lazy-dfa: lazy DFA, dom: DOM (lxml)}
table: [byte_rate, first_sight_rate, parser_share, prepare_seconds, states, rss_bytes]
plots:
- name: rate
  kind: bar
  x: workload.queries.predicates
  y: byte_rate
  beside: parser_rate
  log_y: true
  panels: workload.queries.nested
  where: {workload.queries.count: 100000}
claims:
- {name: hundredfold, text: 'Once warm, lazy-dfa is at least 100 times as fast as dom', metric: byte_rate, algorithm: lazy-dfa,
  versus: dom, at_least: 100}
- name: half
  text: Once warm, it keeps half the speed of the bare parser at 100,000 path queries
  metric: parser_share
  algorithm: lazy-dfa
  where: {workload.queries.count: 100000, workload.queries.predicates: 0}
  at_least: 0.5
- name: quarter
  text: It keeps a quarter when each query has a predicate on a value
  metric: parser_share
  algorithm: lazy-dfa
  where: {workload.queries.count: 100000, workload.queries.predicates: 1}
  at_least: 0.25
- name: quarter-nested
  text: It keeps a quarter when each query has two predicates, mostly nested paths
  metric: parser_share
  algorithm: lazy-dfa
  where: {workload.queries.predicates: 2}
  at_least: 0.25
- name: register
  text: Registering 100,000 queries takes under 3 s
  metric: prepare_seconds
  algorithm: lazy-dfa
  where: {workload.queries.count: 100000}
  at_most: 3
memory: 256MB

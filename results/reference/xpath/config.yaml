name: xpath
family: xpath
seed: 1
repetitions: 6
timeout: 600
title: XPath filters against the number of queries, the size of a document and the form of the input
workload:
  documents:
    count: 1200
    files: []
    depth: 8
    fanout: 2.27
    recursion: 0.15
    tags: 125
    zipf: 2.22
  queries: {count: 1000, depth: 6, wildcards: 0.17, descendants: 0.23, predicates: 0.0, nested: 0.0}
  timed: 100
  seconds: 0.15
  chunk: 64kB
  first_sight: 100
algorithms:
- dom: {label: dom}
- sax: {compiled: true, label: sax}
- yfilter: {compiled: true, label: yfilter}
- lazy-dfa: {compiled: true, label: lazy-dfa}
baseline: dom
sweep:
- workload.queries.count: [100, 1000, 10000, 100000]
- workload.input: [tokens]
- workload.documents.size: [40kB, 400kB, 2MB]
  workload.documents.count: [1]
  workload.queries.count: [100]
display: {workload.queries.count: Queries, workload.documents.size: Size of the document, workload.documents.count: Documents,
  workload.input: Input, byte_rate: Rate, dom: DOM (lxml), sax: SAX, yfilter: YFilter, lazy-dfa: lazy DFA}
table: [byte_rate, rss_bytes, states, prepare_seconds]
plots:
- name: queries-rate
  x: workload.queries.count
  y: byte_rate
  where: {workload.documents.size: null, workload.input: characters}
- name: queries-memory
  x: workload.queries.count
  y: rss_bytes
  where: {workload.documents.size: null, workload.input: characters}
- name: size-rate
  x: workload.documents.size
  y: byte_rate
  where: {workload.documents.count: 1}
- name: size-memory
  x: workload.documents.size
  y: rss_bytes
  where: {workload.documents.count: 1}
- name: input-rate
  kind: bar
  x: workload.input
  y: byte_rate
  algorithms: [sax, yfilter, lazy-dfa]
  where: {workload.queries.count: 1000}
claims:
- name: sharing
  text: From 1,000 queries on, sharing prefixes is faster than an automaton for each query
  metric: byte_rate
  algorithm: yfilter
  versus: sax
  where:
    workload.queries.count: [1000, 10000, 100000]
  at_least: 1
- name: determinism
  text: Once warm, the lazy DFA is at least twice as fast as the shared NFA
  metric: byte_rate
  algorithm: lazy-dfa
  versus: yfilter
  where: {workload.documents.size: null, workload.input: characters}
  at_least: 2
- name: tokens
  text: Ready tokens are faster than characters
  metric: byte_rate
  algorithm: lazy-dfa
  where: {workload.input: tokens}
  versus_where: {workload.input: characters}
  at_least: 1
memory: 256MB

name: semistream
family: semistream
seed: 1
repetitions: 6
timeout: 600
title: RangeMesh against the semi-stream joins of the literature
workload:
  relation: {rows: 1000000, row_bytes: 120, keys: sparse}
  stream: {seconds: 0.05, tuple_bytes: 20, zipf: 1, hot_keys: scattered, arrivals: steady, burst_period_seconds: 0.1, burst_share: 0.1,
    latency_percentile: 99.0}
  how: inner
memory: 1%
algorithms:
- rangemesh: {read_ahead: auto, label: rangemesh}
- cachejoin: {read_ahead: auto, label: cachejoin}
- hybridjoin: {read_ahead: auto, label: hybridjoin}
- cached-meshjoin: {read_ahead: auto, label: cached-meshjoin}
- meshjoin: {read_ahead: auto, label: meshjoin}
- index-lookup: {label: index-lookup}
baseline: meshjoin
sweep:
- memory: [0.1%, 1%, 10%]
  workload.stream.zipf: [0, 1]
- memory: [0.1%]
  workload.stream.zipf: [1.5]
- device: [hdd]
  workload.stream.zipf: [0, 1]
- workload.stream.drift: [1000]
- workload.relation.rows_per_key: [4]
- workload.stream.absent: [0.5]
- workload.relation.keys: [text]
display: {workload.stream.zipf: Zipf exponent, workload.stream.drift: Drift, workload.stream.absent: Absent keys, workload.relation.rows_per_key: Rows
    per key, workload.relation.keys: Keys, rangemesh: RangeMesh, cachejoin: CACHEJOIN, hybridjoin: HYBRIDJOIN, cached-meshjoin: cached
    MESHJOIN, meshjoin: MESHJOIN, index-lookup: index lookup, memory: Memory (of the relation)}
table: [service_rate, predicted_rate, read_bytes_per_tuple]
plots:
- name: memory
  x: memory
  panels: workload.stream.zipf
  where:
    workload.stream.zipf: [0, 1]
    device: direct
    workload.stream.drift: 0
    workload.stream.absent: 0
    workload.relation.rows_per_key: 1
    workload.relation.keys: sparse
- name: gain
  x: memory
  y: speedup
  panels: workload.stream.zipf
  where:
    workload.stream.zipf: [0, 1]
    device: direct
    workload.stream.drift: 0
    workload.stream.absent: 0
    workload.relation.rows_per_key: 1
    workload.relation.keys: sparse
  algorithms: [rangemesh, cachejoin, hybridjoin, cached-meshjoin]
- name: skew
  x: workload.stream.zipf
  beside: predicted_rate
  log_y: true
  where: {memory: 0.1%}
- name: hdd
  kind: bar
  x: workload.stream.zipf
  beside: predicted_rate
  log_y: true
  where: {device: hdd}
- name: drift
  kind: bar
  x: workload.stream.drift
  where:
    workload.stream.zipf: 1
    device: direct
    workload.stream.drift: [0, 1000]
    workload.stream.absent: 0
    workload.relation.rows_per_key: 1
    workload.relation.keys: sparse
    memory: 1%
- name: reads
  x: memory
  y: read_bytes_per_tuple
  panels: workload.stream.zipf
  where:
    workload.stream.zipf: [0, 1]
    device: direct
    workload.stream.drift: 0
    workload.stream.absent: 0
    workload.relation.rows_per_key: 1
    workload.relation.keys: sparse
claims:
- name: never-behind
  text: RangeMesh is never more than 10% behind the best other algorithm
  algorithm: rangemesh
  versus: [cachejoin, hybridjoin, cached-meshjoin, meshjoin, index-lookup]
  at_least: 0.9
- name: meshjoin
  text: At Zipf 1, RangeMesh is twice as fast as MESHJOIN
  algorithm: rangemesh
  versus: meshjoin
  at_least: 2
  where: {workload.stream.zipf: 1}

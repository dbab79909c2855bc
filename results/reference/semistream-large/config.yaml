name: semistream-large
family: semistream
seed: 1
repetitions: 6
timeout: 600
title: A relation ten times larger, in the same budget
workload:
  relation: {rows: 35000000, row_bytes: 120, keys: sparse, rows_per_key: 1}
  stream: {seconds: 0.1, tuple_bytes: 20, zipf: 0.0, hot_keys: scattered, drift: 0.0, absent: 0.0, arrivals: steady, burst_period_seconds: 0.1,
    burst_share: 0.1, latency_percentile: 99.0}
  how: inner
memory: 42MB
algorithms:
- rangemesh: {read_ahead: auto, label: rangemesh}
- meshjoin: {read_ahead: auto, label: meshjoin}
baseline: meshjoin
display: {rangemesh: RangeMesh, meshjoin: MESHJOIN}
table: [service_rate, predicted_rate, state_bytes, rss_bytes]
claims:
- {name: memory, text: RangeMesh stays within the memory, algorithm: rangemesh, metric: rss_bytes, at_most: 46000000}
device: direct

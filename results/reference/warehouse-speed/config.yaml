name: warehouse-speed
family: warehouse
seed: 1
repetitions: 6
timeout: 600
title: How long 100,000 updates take to simulate and check
workload:
  sources: 3
  generated: {rows: 1000, updates: 100000, zipf: 0.0, source_zipf: 0.0, transaction_rows: 1, deletes: 0.25, modifications: 0.5,
    duplicates: 0.0}
  rate: 20
  arrivals: poisson
algorithms:
- source-compensation: {batch: false, pause: 0.0, trim_every: 16, label: source-compensation}
display: {source-compensation: source compensation}
table: [level, seconds, checked_seconds]
plots:
- {y: checked_seconds, name: time}
claims:
- {name: minute, text: 'A run of 100,000 updates takes under a minute', algorithm: source-compensation, metric: checked_seconds,
  at_most: 60}
network: {delay: 0.01, jitter: 0.2, bandwidth: 1MB, reorder: 0.0, repeat: 0.0, clock_skew: 0.0}
broken_assumptions: skip

# The only warehouse study in real time, so the only one that needs a quiet machine.
title: How long 100,000 updates take to simulate and check
family: warehouse
workload:
  sources: 3
  generated: {rows: 1000, updates: 100_000}
  rate: 20
algorithms: [source-compensation]
display: {source-compensation: source compensation}
table: [level, seconds, checked_seconds]
plots:
  - {y: checked_seconds, name: time}
claims:
  - {name: minute, text: "A run of 100,000 updates takes under a minute", algorithm: source-compensation, metric: checked_seconds, at_most: 60}

# Builds a relation of 4.2 GB, and takes about two minutes.
title: A relation ten times larger, in the same budget
family: semistream
workload:
  relation: {rows: 35_000_000, row_bytes: 120, keys: sparse}
  stream: {seconds: 0.1, tuple_bytes: 20}
memory: 42MB
algorithms: [rangemesh, {meshjoin: {read_ahead: auto}}]
baseline: meshjoin
quick:
  workload.relation.rows: 1_000_000
  memory: 1.2MB
display: {rangemesh: RangeMesh, meshjoin: MESHJOIN}
table: [service_rate, predicted_rate, state_bytes, rss_bytes]
claims:
  # 42 MB, and the slack that every algorithm has for the interpreter's own heap.
  - {name: memory, text: RangeMesh stays within the memory, algorithm: rangemesh, metric: rss_bytes, at_most: 46_000_000}

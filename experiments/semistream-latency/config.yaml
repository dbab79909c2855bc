title: Latency of semi-stream joins at a set rate
family: semistream
workload:
  relation: {rows: 500_000, row_bytes: 120, keys: sparse}
  stream: {seconds: 0.15, arrivals: poisson, burst_period_seconds: 0.04}
memory: 5%
algorithms:
  - index-lookup
  - meshjoin: {read_ahead: true}
  - rangemesh
sweep:
  - workload.stream.rate: &rates [2e3, 2e4, 2e5, 1e6]
  - {workload.stream.rate: [2e5], workload.stream.arrivals: [steady, bursty]}
  - workload.stream.latency_bound_seconds: [0.1]
quick:
  workload.relation.rows: 50_000
  workload.stream.seconds: 0.02
  workload.stream.burst_period_seconds: 0.005
display:
  workload.stream.rate: Arrivals (tuples/s)
  workload.stream.arrivals: Pattern
  workload.stream.latency_bound_seconds: Bound on p99 (s)
  index-lookup: index lookup
  meshjoin: MESHJOIN
  rangemesh: RangeMesh
table: [latency_p50_seconds, latency_p99_seconds, sustainable_rate, service_rate]
plots:
  - name: latency
    x: workload.stream.rate
    y: latency_p99_seconds
    beside: latency_p50_seconds
    where: {workload.stream.rate: *rates, workload.stream.arrivals: poisson}
  - {name: patterns, kind: cdf, panels: workload.stream.arrivals, where: {workload.stream.rate: 2e5}}
  - name: sustainable
    y: sustainable_rate
    beside: service_rate
    where: &search {workload.stream.latency_bound_seconds: 0.1}
claims:
  - name: lookups
    text: On a slow stream, index lookups answer ten times sooner than a cyclic scan
    metric: latency_p50_seconds
    algorithm: index-lookup
    versus: meshjoin
    at_most: 0.1
    where: &slow {workload.stream.rate: 2e3}
  - name: slow-stream
    text: On a slow stream, rangemesh answers within twice the time of index lookups
    metric: latency_p50_seconds
    algorithm: rangemesh
    versus: index-lookup
    at_most: 2
    where: *slow
  - name: sustainable
    text: Within a p99 of 100 ms, rangemesh sustains the highest rate
    metric: sustainable_rate
    algorithm: rangemesh
    versus: [meshjoin, index-lookup]
    at_least: 1
    where: *search

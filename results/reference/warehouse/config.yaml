name: warehouse
family: warehouse
seed: 1
repetitions: 6
timeout: 600
title: A join view over autonomous sources
workload:
  sources: 3
  generated: {rows: 300, zipf: 0.5, updates: 500, source_zipf: 0.0, transaction_rows: 1, deletes: 0.25, modifications: 0.5,
    duplicates: 0.0}
  rate: 10
  arrivals: poisson
network: {delay: 0.01, bandwidth: 1MB, jitter: 0.2}
algorithms:
- naive: {label: naive}
- recompute: {label: recompute}
- eca: {label: eca}
- strobe: {label: strobe}
- sweep: {batch: false, label: sweep}
- source-compensation: {batch: false, trim_every: 16, label: source-compensation}
- sweep: {batch: true, label: sweep-batched}
- source-compensation: {batch: true, trim_every: 16, label: source-batched}
baseline: sweep
sweep:
- workload.rate: [10, 25, 75, 200, 600]
- workload.rate: [75]
  algorithms.*.pause: [0.08]
- network.delay: [0.002, 0.05, 0.2]
- workload.sources: [1, 2, 5, 8]
- workload.sources: [1]
  workload.rate: [600]
- workload.generated.rows: [10000]
  workload.rate: [200]
- network.reorder: [0.3]
  network.repeat: [0.3]
  network.clock_skew: [60]
  workload.rate: [200]
display: {workload.rate: Commits per second, workload.generated.rows: Rows per table, network.delay: Delay (s), network.reorder: Reordered,
  network.repeat: Repeated, network.clock_skew: Clock skew (s), algorithms.*.pause: Pause (s), eca: ECA, strobe: Strobe, sweep: SWEEP,
  sweep-batched: SWEEP (batched), source-compensation: source compensation, source-batched: source compensation (batched)}
looks: {sweep-batched: 9, source-batched: 10}
table: [level, staleness_seconds, messages, message_bytes, wrong_rows, compensated_rows, log_rows]
plots:
- name: staleness-rate
  x: workload.rate
  y: staleness_seconds
  log_y: true
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
  where: {workload.sources: 3, algorithms.*.pause: 0}
- name: messages-rate
  x: workload.rate
  y: messages
  log_y: false
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
  where: {workload.sources: 3, algorithms.*.pause: 0}
- name: bytes-rate
  x: workload.rate
  y: message_bytes
  log_y: true
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
  where: {workload.sources: 3, algorithms.*.pause: 0}
- name: wrong-rate
  x: workload.rate
  y: wrong_rows
  log_y: false
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
  where: {workload.sources: 3, algorithms.*.pause: 0}
- name: compensated-rate
  x: workload.rate
  y: compensated_rows
  log_y: false
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
  where: {workload.sources: 3, algorithms.*.pause: 0}
- name: log-rate
  x: workload.rate
  y: log_rows
  log_y: true
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
  where: {workload.sources: 3, algorithms.*.pause: 0}
- name: staleness-delay
  x: network.delay
  y: staleness_seconds
  log_y: true
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
- name: messages-delay
  x: network.delay
  y: messages
  log_y: false
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
- name: bytes-delay
  x: network.delay
  y: message_bytes
  log_y: true
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
- name: wrong-delay
  x: network.delay
  y: wrong_rows
  log_y: false
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
- name: compensated-delay
  x: network.delay
  y: compensated_rows
  log_y: false
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
- name: log-delay
  x: network.delay
  y: log_rows
  log_y: true
  algorithms: [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
- name: staleness-sources
  x: workload.sources
  y: staleness_seconds
  log_y: true
  where: {workload.rate: 10}
- name: messages-sources
  x: workload.sources
  y: messages
  log_y: false
  where: {workload.rate: 10}
- name: bytes-sources
  x: workload.sources
  y: message_bytes
  log_y: true
  where: {workload.rate: 10}
- name: wrong-sources
  x: workload.sources
  y: wrong_rows
  log_y: false
  where: {workload.rate: 10}
- name: compensated-sources
  x: workload.sources
  y: compensated_rows
  log_y: false
  where: {workload.rate: 10}
- name: log-sources
  x: workload.sources
  y: log_rows
  log_y: true
  where: {workload.rate: 10}
claims:
- {name: complete, text: 'Source compensation is complete at every point, with reordered and repeated messages too', algorithm: source-compensation,
  metric: level_rank, at_least: 3}
- {name: strong, text: With batching it is at least strong, algorithm: source-batched, metric: level_rank, at_least: 2}
- name: sweep-complete
  text: SWEEP is complete on ordered channels
  source: Agrawal et al., SIGMOD 1997
  algorithm: sweep
  metric: level_rank
  at_least: 3
  where: {network.reorder: 0}
- name: anomalies
  text: Under heavy load, a warehouse that does not compensate ends up wrong
  source: Zhuge et al., SIGMOD 1995
  algorithm: naive
  metric: wrong_rows
  at_least: 1
  where:
    workload.rate: [75, 200, 600]
    workload.sources: 3
    workload.generated.rows: 300
    network.reorder: 0
    algorithms.*.pause: 0
- name: half-staleness
  text: Under heavy load (75 commits a second and more), batching halves plain SWEEP's staleness
  algorithm: source-batched
  versus: sweep
  metric: staleness_seconds
  at_most: 0.5
  where:
    workload.rate: [75, 200, 600]
    workload.sources: 3
    workload.generated.rows: 300
    network.reorder: 0
    algorithms.*.pause: 0
- name: half-messages
  text: Under heavy load (75 commits a second and more), batching halves plain SWEEP's messages
  algorithm: source-batched
  versus: sweep
  metric: messages
  at_most: 0.5
  where:
    workload.rate: [75, 200, 600]
    workload.sources: 3
    workload.generated.rows: 300
    network.reorder: 0
    algorithms.*.pause: 0
- name: half-staleness-paused
  text: With a pause of 80 ms before a batch, it halves the staleness
  algorithm: source-batched
  versus: sweep
  metric: staleness_seconds
  at_most: 0.5
  where: {algorithms.*.pause: 0.08}
- name: half-messages-paused
  text: With a pause of 80 ms before a batch, it halves the messages
  algorithm: source-batched
  versus: sweep
  metric: messages
  at_most: 0.5
  where: {algorithms.*.pause: 0.08}
- name: same-staleness
  text: With the same batching, the two are within 10% in staleness
  algorithm: source-batched
  versus: sweep-batched
  metric: staleness_seconds
  at_least: 0.9
  at_most: 1.1
  where:
    workload.rate: [75, 200, 600]
    workload.sources: 3
    workload.generated.rows: 300
    network.reorder: 0
    algorithms.*.pause: 0
- name: same-messages
  text: With the same batching, the two are within 10% in messages
  algorithm: source-batched
  versus: sweep-batched
  metric: messages
  at_least: 0.9
  at_most: 1.1
  where:
    workload.rate: [75, 200, 600]
    workload.sources: 3
    workload.generated.rows: 300
    network.reorder: 0
    algorithms.*.pause: 0
broken_assumptions: skip

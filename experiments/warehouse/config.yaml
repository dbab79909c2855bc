title: A join view over autonomous sources
family: warehouse
workload:
  sources: 3
  generated: {rows: 300, zipf: 0.5, updates: 500}
  rate: 10
network: {delay: 0.01, bandwidth: 1MB}
algorithms:
  - naive
  - recompute
  - eca
  - strobe
  - sweep
  - source-compensation
  - sweep: {batch: true, label: sweep-batched}
  - source-compensation: {batch: true, label: source-batched}
baseline: sweep
sweep:
  - {workload.rate: [10, 25, 75, 200, 600]}
  - {workload.rate: [75], algorithms.*.pause: [0.08]}
  - {network.delay: [0.002, 0.05, 0.2]}
  - {workload.sources: [1, 2, 5, 8]}
  - {workload.sources: [1], workload.rate: [600]}
  - {workload.generated.rows: [10_000], workload.rate: [200]}
  - {network.reorder: [0.3], network.repeat: [0.3], network.clock_skew: [60], workload.rate: [200]}
quick:
  workload.generated.updates: 40
  sweep:
    - {workload.rate: [10, 75, 200, 600]}
    - {workload.rate: [75], algorithms.*.pause: [0.08]}
    - {network.delay: [0.05]}
    - {workload.sources: [1]}
    - {network.reorder: [0.3], network.repeat: [0.3], network.clock_skew: [60], workload.generated.rows: [50]}
display:
  workload.rate: Commits per second
  workload.generated.rows: Rows per table
  network.delay: Delay (s)
  network.reorder: Reordered
  network.repeat: Repeated
  network.clock_skew: Clock skew (s)
  algorithms.*.pause: Pause (s)
  eca: ECA
  strobe: Strobe
  sweep: SWEEP
  sweep-batched: SWEEP (batched)
  source-compensation: source compensation
  source-batched: source compensation (batched)
looks: {sweep-batched: 9, source-batched: 10}
table: [level, staleness_seconds, messages, message_bytes, wrong_rows, compensated_rows, log_rows]
plots:
  - &rate
    name: staleness-rate
    x: workload.rate
    y: staleness_seconds
    log_y: true
    algorithms: &several [naive, recompute, strobe, sweep, source-compensation, sweep-batched, source-batched]
    where: {workload.sources: 3, algorithms.*.pause: 0}
  - {<<: *rate, name: messages-rate, y: messages, log_y: false}
  - {<<: *rate, name: bytes-rate, y: message_bytes}
  - {<<: *rate, name: wrong-rate, y: wrong_rows, log_y: false}
  - {<<: *rate, name: compensated-rate, y: compensated_rows, log_y: false}
  - {<<: *rate, name: log-rate, y: log_rows}
  - &delay {name: staleness-delay, x: network.delay, y: staleness_seconds, log_y: true, algorithms: *several}
  - {<<: *delay, name: messages-delay, y: messages, log_y: false}
  - {<<: *delay, name: bytes-delay, y: message_bytes}
  - {<<: *delay, name: wrong-delay, y: wrong_rows, log_y: false}
  - {<<: *delay, name: compensated-delay, y: compensated_rows, log_y: false}
  - {<<: *delay, name: log-delay, y: log_rows}
  - &sources {name: staleness-sources, x: workload.sources, y: staleness_seconds, log_y: true, where: {workload.rate: 10}}
  - {<<: *sources, name: messages-sources, y: messages, log_y: false}
  - {<<: *sources, name: bytes-sources, y: message_bytes}
  - {<<: *sources, name: wrong-sources, y: wrong_rows, log_y: false}
  - {<<: *sources, name: compensated-sources, y: compensated_rows, log_y: false}
  - {<<: *sources, name: log-sources, y: log_rows}
claims:
  - name: complete
    text: Source compensation is complete at every point, with reordered and repeated messages too
    algorithm: source-compensation
    metric: level_rank
    at_least: 3
  - name: strong
    text: With batching it is at least strong
    algorithm: source-batched
    metric: level_rank
    at_least: 2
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
    where: &heavy {workload.rate: [75, 200, 600], workload.sources: 3, workload.generated.rows: 300, network.reorder: 0, algorithms.*.pause: 0}
  - &half
    name: half-staleness
    text: Under heavy load (75 commits a second and more), batching halves plain SWEEP's staleness
    algorithm: source-batched
    versus: sweep
    metric: staleness_seconds
    at_most: 0.5
    where: *heavy
  - <<: *half
    name: half-messages
    text: Under heavy load (75 commits a second and more), batching halves plain SWEEP's messages
    metric: messages
  - &paused
    <<: *half
    name: half-staleness-paused
    text: With a pause of 80 ms before a batch, it halves the staleness
    where: {algorithms.*.pause: 0.08}
  - <<: *paused
    name: half-messages-paused
    text: With a pause of 80 ms before a batch, it halves the messages
    metric: messages
  - &same
    name: same-staleness
    text: With the same batching, the two are within 10% in staleness
    algorithm: source-batched
    versus: sweep-batched
    metric: staleness_seconds
    at_least: 0.9
    at_most: 1.1
    where: *heavy
  - <<: *same
    name: same-messages
    text: With the same batching, the two are within 10% in messages
    metric: messages

name: meshjoin
family: semistream
seed: 1
repetitions: 6
timeout: 600
title: MESHJOIN against partitioned MeshJoin
workload:
  relation: {rows: 3500000, row_bytes: 120, rows_per_key: 1, keys: dense}
  stream: {seconds: 0.2, tuple_bytes: 20, hot_keys: scattered, drift: 0.0, absent: 0.0, arrivals: steady, burst_period_seconds: 0.1,
    burst_share: 0.1, latency_percentile: 99.0}
  how: inner
memory: 10%
algorithms:
- meshjoin: {label: meshjoin}
- partitioned-meshjoin: {label: partitioned-meshjoin}
baseline: meshjoin
sweep:
- algorithms.*.disk_buffer: [5%, 40%]
  device: [direct, hdd]
  algorithms.*.read_ahead: [false, true]
- algorithms.*.disk_buffer: [80%]
  device: [direct, hdd]
- algorithms.*.disk_buffer: [40%, 80%]
  device: [direct, hdd]
  memory: [50%]
- memory: [0.1%, 1%, 10%]
  device: [direct, hdd]
- memory: [1%, 10%]
  device: [direct, hdd]
  algorithms.*.read_ahead: [true]
- workload.stream.zipf: [1, 1.5]
  memory: [1%, 10%]
  algorithms.*.read_ahead: [true]
- algorithms.partitioned-meshjoin.partitions: [1, 32]
  algorithms.*.disk_buffer: [40%]
  device: [direct, hdd]
display: {algorithms.*.disk_buffer: Disk buffer (of the memory), algorithms.*.read_ahead: Read-ahead, algorithms.partitioned-meshjoin.partitions: Partitions,
  workload.stream.zipf: Zipf exponent, meshjoin: MESHJOIN, partitioned-meshjoin: partitioned MeshJoin, memory: Memory (of
    the relation), state_bytes: Counted memory}
table: [service_rate, read_bytes_per_iteration, read_bytes_per_tuple, share_of_limit]
plots:
- name: equal-buffers
  x: algorithms.*.disk_buffer
  panels: [device, algorithms.*.read_ahead]
  where:
    algorithms.*.disk_buffer: [5%, 40%, 80%]
    memory: 10%
    algorithms.partitioned-meshjoin.partitions: 8
- name: equal-io-per-iteration
  x: algorithms.*.disk_buffer
  y: read_seconds_per_iteration
  panels: [device, algorithms.*.read_ahead]
  where:
    algorithms.*.disk_buffer: [5%, 40%, 80%]
    memory: 10%
    algorithms.partitioned-meshjoin.partitions: 8
- name: equal-io-per-tuple
  x: algorithms.*.disk_buffer
  y: read_bytes_per_tuple
  panels: [device, algorithms.*.read_ahead]
  where:
    algorithms.*.disk_buffer: [5%, 40%, 80%]
    memory: 10%
    algorithms.partitioned-meshjoin.partitions: 8
- name: large-buffers
  x: algorithms.*.disk_buffer
  y: speedup
  panels: device
  where: {memory: 50%}
- name: tuned
  x: memory
  beside: predicted_rate
  panels: [device, algorithms.*.read_ahead]
  where:
    algorithms.*.disk_buffer: [null]
    workload.stream.zipf: 0
- name: tuned-memory
  x: memory
  y: rss_bytes
  beside: state_bytes
  panels: [device, algorithms.*.read_ahead]
  where:
    algorithms.*.disk_buffer: [null]
    workload.stream.zipf: 0
- name: skew
  x: workload.stream.zipf
  panels: memory
  where:
    algorithms.*.disk_buffer: [null]
    algorithms.*.read_ahead: true
    device: direct
    memory: [1%, 10%]
- name: partitions
  x: algorithms.partitioned-meshjoin.partitions
  panels: device
  where: {algorithms.*.disk_buffer: 40%, algorithms.*.read_ahead: false, memory: 10%}
claims:
- name: io-per-iteration
  text: With equal buffers, partitioning lowers the I/O cost of an iteration
  source: The abstract of the thesis on partitioned MeshJoin
  metric: read_seconds_per_iteration
  algorithm: partitioned-meshjoin
  versus: meshjoin
  at_most: 1
  where:
    algorithms.*.disk_buffer: [5%, 40%, 80%]
    memory: 10%
    algorithms.partitioned-meshjoin.partitions: 8
- name: equal-buffers
  text: With equal buffers of up to 8% of the relation, partitioning raises the service rate
  source: The abstract of the thesis on partitioned MeshJoin
  algorithm: partitioned-meshjoin
  versus: meshjoin
  at_least: 1
  where:
    algorithms.*.disk_buffer: [5%, 40%, 80%]
    memory: 10%
    algorithms.partitioned-meshjoin.partitions: 8
- name: large-buffers
  text: With equal buffers of 20% to 40% of the relation, partitioning raises the service rate
  source: The abstract of the thesis on partitioned MeshJoin
  algorithm: partitioned-meshjoin
  versus: meshjoin
  at_least: 1
  where: {memory: 50%}
- name: tuned
  text: With each at its best buffer, partitioning raises the service rate
  source: The abstract of the thesis on partitioned MeshJoin
  algorithm: partitioned-meshjoin
  versus: meshjoin
  at_least: 1
  where:
    algorithms.*.disk_buffer: [null]
- name: cut-buffer
  text: MESHJOIN with its buffer cut to b/l beats both algorithms at b
  algorithm: meshjoin
  where: {algorithms.*.disk_buffer: 5%}
  versus: [meshjoin, partitioned-meshjoin]
  versus_where: {algorithms.*.disk_buffer: 40%}
  at_least: 1
- name: limit
  text: With read-ahead, MESHJOIN reaches 60% of the disk's limit on uniform keys
  metric: share_of_limit
  algorithm: meshjoin
  at_least: 0.6
  where:
    algorithms.*.disk_buffer: [null]
    algorithms.*.read_ahead: true
    device: direct
    memory: [1%, 10%]
    workload.stream.zipf: 0
- name: limit-skewed
  text: With read-ahead, MESHJOIN reaches 60% of the disk's limit at Zipf 1
  metric: share_of_limit
  algorithm: meshjoin
  at_least: 0.6
  where:
    algorithms.*.disk_buffer: [null]
    algorithms.*.read_ahead: true
    device: direct
    memory: [1%, 10%]
    workload.stream.zipf: 1

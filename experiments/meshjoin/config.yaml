title: MESHJOIN against partitioned MeshJoin
family: semistream
workload:
  relation: {rows: 3_500_000, row_bytes: 120}
  stream: {seconds: 0.2, tuple_bytes: 20}
memory: 10%
algorithms: [meshjoin, partitioned-meshjoin]      # a buffer that is not set is tuned by the cost model
baseline: meshjoin
sweep:
  - algorithms.*.disk_buffer: [5%, 40%]                             # equal buffers
    device: &both [direct, hdd]
    algorithms.*.read_ahead: [false, true]
  - {algorithms.*.disk_buffer: [80%], device: *both}                # too large for MESHJOIN to read ahead
  - {algorithms.*.disk_buffer: [40%, 80%], device: *both, memory: [50%]}     # 20% to 40% of the relation
  - {memory: [0.1%, 1%, 10%], device: *both}                        # each at its best
  - {memory: [1%, 10%], device: *both, algorithms.*.read_ahead: [true]}
  - {workload.stream.zipf: [1, 1.5], memory: [1%, 10%], algorithms.*.read_ahead: [true]}
  - {algorithms.partitioned-meshjoin.partitions: [1, 32], algorithms.*.disk_buffer: [40%], device: *both}
quick:
  workload.relation.rows: 1_600_000               # 0.1% of it must still hold the ring of partitions
  workload.stream.seconds: 0.02
display:
  algorithms.*.disk_buffer: Disk buffer (of the memory)
  algorithms.*.read_ahead: Read-ahead
  algorithms.partitioned-meshjoin.partitions: Partitions
  workload.stream.zipf: Zipf exponent
  meshjoin: MESHJOIN
  partitioned-meshjoin: partitioned MeshJoin
  memory: Memory (of the relation)
  state_bytes: Counted memory
table: [service_rate, read_bytes_per_iteration, read_bytes_per_tuple, share_of_limit]
plots:
  - name: equal-buffers
    x: &buffer algorithms.*.disk_buffer
    panels: &modes [device, algorithms.*.read_ahead]
    where: &equal
      algorithms.*.disk_buffer: [5%, 40%, 80%]
      memory: 10%
      algorithms.partitioned-meshjoin.partitions: 8
  - {name: equal-io-per-iteration, x: *buffer, y: read_seconds_per_iteration, panels: *modes, where: *equal}
  - {name: equal-io-per-tuple, x: *buffer, y: read_bytes_per_tuple, panels: *modes, where: *equal}
  - {name: large-buffers, x: *buffer, y: speedup, panels: device, where: {memory: 50%}}
  - name: tuned
    x: memory
    beside: predicted_rate
    panels: *modes
    where: &tuned {algorithms.*.disk_buffer: [null], workload.stream.zipf: 0}
  - {name: tuned-memory, x: memory, y: rss_bytes, beside: state_bytes, panels: *modes, where: *tuned}
  - name: skew
    x: workload.stream.zipf
    panels: memory
    where: {algorithms.*.disk_buffer: [null], algorithms.*.read_ahead: true, device: direct, memory: [1%, 10%]}
  - name: partitions
    x: algorithms.partitioned-meshjoin.partitions
    panels: device
    where: {algorithms.*.disk_buffer: 40%, algorithms.*.read_ahead: false, memory: 10%}
claims:
  - name: io-per-iteration
    text: With equal buffers, partitioning lowers the I/O cost of an iteration
    source: &thesis The abstract of the thesis on partitioned MeshJoin
    metric: read_seconds_per_iteration
    algorithm: partitioned-meshjoin
    versus: meshjoin
    at_most: 1
    where: *equal
  - &faster
    name: equal-buffers
    text: With equal buffers of up to 8% of the relation, partitioning raises the service rate
    source: *thesis
    algorithm: partitioned-meshjoin
    versus: meshjoin
    at_least: 1
    where: *equal
  - <<: *faster
    name: large-buffers
    text: With equal buffers of 20% to 40% of the relation, partitioning raises the service rate
    where: {memory: 50%}
  - <<: *faster
    name: tuned
    text: With each at its best buffer, partitioning raises the service rate
    where: {algorithms.*.disk_buffer: [null]}
  - name: cut-buffer
    text: MESHJOIN with its buffer cut to b/l beats both algorithms at b
    algorithm: meshjoin
    where: {algorithms.*.disk_buffer: 5%}
    versus: [meshjoin, partitioned-meshjoin]
    versus_where: {algorithms.*.disk_buffer: 40%}
    at_least: 1
  - &limit
    name: limit
    text: With read-ahead, MESHJOIN reaches 60% of the disk's limit on uniform keys
    metric: share_of_limit
    algorithm: meshjoin
    at_least: 0.6
    where: &best {algorithms.*.disk_buffer: [null], algorithms.*.read_ahead: true, device: direct, memory: [1%, 10%], workload.stream.zipf: 0}
  - <<: *limit
    name: limit-skewed
    text: With read-ahead, MESHJOIN reaches 60% of the disk's limit at Zipf 1
    where: {<<: *best, workload.stream.zipf: 1}

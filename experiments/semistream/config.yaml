title: RangeMesh against the semi-stream joins of the literature
family: semistream
workload:
  relation: {rows: 1_000_000, row_bytes: 120, keys: sparse}
  stream: {seconds: 0.05, tuple_bytes: 20, zipf: 1}
memory: 1%
algorithms:                       # buffers, read-ahead and caches are chosen by each one's cost model
  - rangemesh
  - cachejoin
  - hybridjoin
  - cached-meshjoin: {read_ahead: auto}
  - meshjoin: {read_ahead: auto}
  - index-lookup
baseline: meshjoin
sweep:
  - {memory: [0.1%, 1%, 10%], workload.stream.zipf: [0, 1]}
  - {memory: [0.1%], workload.stream.zipf: [1.5]}
  - {device: [hdd], workload.stream.zipf: [0, 1]}
  - {workload.stream.drift: [1000]}
  - {workload.relation.rows_per_key: [4]}
  - {workload.stream.absent: [0.5]}
  - {workload.relation.keys: [text]}
quick:
  workload.relation.rows: 300_000
  workload.stream.seconds: 0.01
  sweep: [{memory: [1%, 10%]}, {workload.stream.zipf: [0]}, {device: [hdd]}]
display:
  workload.stream.zipf: Zipf exponent
  workload.stream.drift: Drift
  workload.stream.absent: Absent keys
  workload.relation.rows_per_key: Rows per key
  workload.relation.keys: Keys
  rangemesh: RangeMesh
  cachejoin: CACHEJOIN
  hybridjoin: HYBRIDJOIN
  cached-meshjoin: cached MESHJOIN
  meshjoin: MESHJOIN
  index-lookup: index lookup
  memory: Memory (of the relation)
table: [service_rate, predicted_rate, read_bytes_per_tuple]
plots:
  - name: memory
    x: memory
    panels: workload.stream.zipf
    where: &plain
      workload.stream.zipf: [0, 1]
      device: direct
      workload.stream.drift: 0
      workload.stream.absent: 0
      workload.relation.rows_per_key: 1
      workload.relation.keys: sparse
  - {name: gain, x: memory, y: speedup, panels: workload.stream.zipf, where: *plain,
     algorithms: [rangemesh, cachejoin, hybridjoin, cached-meshjoin]}
  - {name: skew, x: workload.stream.zipf, beside: predicted_rate, log_y: true, where: {memory: 0.1%}}
  - {name: hdd, kind: bar, x: workload.stream.zipf, beside: predicted_rate, log_y: true, where: {device: hdd}}
  - {name: drift, kind: bar, x: workload.stream.drift, where: {<<: *plain, workload.stream.drift: [0, 1000], workload.stream.zipf: 1, memory: 1%}}
  - {name: reads, x: memory, y: read_bytes_per_tuple, panels: workload.stream.zipf, where: *plain}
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

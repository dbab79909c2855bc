title: RangeMesh against DuckDB, Polars, SQLite and LMDB
family: semistream
workload:
  relation: {rows: 3_500_000, row_bytes: 120, keys: sparse}
  stream: {seconds: 0.15, tuple_bytes: 20}
memory: 10%
algorithms:
  - rangemesh
  - duckdb: {batch_rows: 320_000}       # about the largest batches that stay within 42 MB; the others are calibrated
  - sqlite: {batch_rows: 850_000}
  - duckdb: {held: false, label: duckdb-unlimited}
  - polars                              # these two cannot be held to the memory
  - lmdb
baseline: duckdb
sweep:
  workload.stream.zipf: [0, 1]
quick:
  workload.relation.rows: 60_000
  workload.stream.seconds: 0.02
  algorithms.duckdb.batch_rows: 20_000
  algorithms.sqlite.batch_rows: 20_000
display:
  workload.stream.zipf: Zipf exponent
  rangemesh: RangeMesh
  duckdb: DuckDB
  sqlite: SQLite
  duckdb-unlimited: DuckDB (no limit)
  polars: Polars
  lmdb: LMDB
table: [service_rate, rss_bytes, prepare_seconds]
plots:
  - {name: rate, kind: bar, x: workload.stream.zipf}
  - {name: memory, kind: bar, x: workload.stream.zipf, y: rss_bytes, log_y: true}
claims:
  - name: held
    text: RangeMesh is 5 times as fast as any peer that is held to the same memory
    algorithm: rangemesh
    versus: [duckdb, sqlite]
    at_least: 5
  - {name: duckdb, text: RangeMesh is 5 times as fast as DuckDB in the same memory, algorithm: rangemesh, versus: duckdb, at_least: 5}
  - name: unlimited
    text: RangeMesh is twice as fast as any peer that is not held to the memory
    algorithm: rangemesh
    versus: [duckdb-unlimited, polars, lmdb]
    at_least: 2
  # 42 MB, and the slack that every algorithm has for the interpreter's own heap.
  - {name: duckdb-memory, text: DuckDB stays within the memory, algorithm: duckdb, metric: rss_bytes, at_most: 46_000_000}
  - {name: sqlite-memory, text: SQLite stays within the memory, algorithm: sqlite, metric: rss_bytes, at_most: 46_000_000}
  - {name: own-memory, text: RangeMesh stays within the memory, algorithm: rangemesh, metric: rss_bytes, at_most: 46_000_000}

title: The sub-window join against DuckDB, on windows of 10 slides
family: windowjoin
repetitions: 6
workload:
  streams: 2
  duration: 2_000_000             # at one row a unit of time, in each stream
  window: {size: 1000, slide: 100}
algorithms:
  - subwindow
  - duckdb                        # on all cores, in the fastest of seven formulations at each point
baseline: duckdb
sweep:                            # a row meets size ÷ keys partners in a window: 1 or 0.1
  - {workload.window.size: [1000], workload.window.slide: [100], workload.keys: [1000, 10_000]}
  - {workload.window.size: [100_000], workload.window.slide: [10_000], workload.keys: [100_000, 1_000_000]}
  - {workload.window.size: [10], workload.window.slide: [1], workload.keys: [100]}
quick:
  workload.duration: 20_000
display:
  workload.window.size: Window (rows)
  workload.window.slide: Slide (rows)
  workload.keys: Keys
  duckdb: DuckDB
table: [service_rate, output_rate, rss_bytes]
plots:
  - {name: rate, kind: bar, x: workload.keys, panels: [workload.window.size, workload.window.slide]}
claims:
  - &twice
    name: twice
    text: With slides of 100 rows or more, subwindow on one core is at least twice as fast as DuckDB on all
    algorithm: subwindow
    versus: duckdb
    at_least: 2
    where: {workload.window.size: [1000, 100_000]}
  - <<: *twice
    name: twice-by-the-row
    text: With a slide of one row, subwindow on one core is at least twice as fast as DuckDB on all
    where: {workload.window.size: 10}

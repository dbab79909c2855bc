title: The lazy DFA against lxml and the bare parser, on documents like NITF's
family: xpath
repetitions: 6
workload:
  documents: {count: 5300}        # 100 at first sight, 5,000 to warm up, and 200 timed: none is seen twice
  queries: {count: 100_000}
  seconds: 0.5                    # dom stops here, and is checked that far
algorithms: [lazy-dfa, dom]       # dom in the faster of its two formulations
baseline: dom
sweep:
  - workload.queries.count: [10_000, 100_000]                                     # paths alone
  - {workload.queries.count: [10_000, 100_000], workload.queries.predicates: [1]}  # like NITF's predicates.txt
  - {workload.queries.predicates: [2], workload.queries.nested: [0.8]}             # like its nested.txt
quick:
  workload.documents.count: 200
  workload.timed: 20
  workload.first_sight: 10
  sweep: {workload.queries.count: [10_000], workload.queries.predicates: [0, 1]}
display:
  workload.queries.count: Queries
  workload.queries.predicates: Predicates in a query
  workload.queries.nested: Share of nested paths
  lazy-dfa: lazy DFA
  dom: DOM (lxml)
table: [byte_rate, first_sight_rate, parser_share, prepare_seconds, states, rss_bytes]
plots:
  - {name: rate, kind: bar, x: workload.queries.predicates, y: byte_rate, beside: parser_rate, log_y: true,
     panels: workload.queries.nested, where: {workload.queries.count: 100_000}}
claims:
  - name: hundredfold
    text: Once warm, lazy-dfa is at least 100 times as fast as dom
    metric: byte_rate
    algorithm: lazy-dfa
    versus: dom
    at_least: 100
  - &share
    name: half
    text: Once warm, it keeps half the speed of the bare parser at 100,000 path queries
    metric: parser_share
    algorithm: lazy-dfa
    where: {workload.queries.count: 100_000, workload.queries.predicates: 0}
    at_least: 0.5
  - <<: *share
    name: quarter
    text: It keeps a quarter when each query has a predicate on a value
    where: {workload.queries.count: 100_000, workload.queries.predicates: 1}
    at_least: 0.25
  - <<: *share
    name: quarter-nested
    text: It keeps a quarter when each query has two predicates, mostly nested paths
    where: {workload.queries.predicates: 2}
    at_least: 0.25
  - name: register
    text: Registering 100,000 queries takes under 3 s
    metric: prepare_seconds
    algorithm: lazy-dfa
    where: {workload.queries.count: 100_000}
    at_most: 3

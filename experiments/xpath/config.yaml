title: XPath filters against the number of queries, the size of a document and the form of the input
family: xpath
repetitions: 6
workload:
  documents: {count: 1200}
  queries: {count: 1000}
  timed: 100
  seconds: 0.15                   # a slow algorithm stops here, and is checked that far
algorithms: [dom, sax, yfilter, lazy-dfa]
baseline: dom
sweep:
  - workload.queries.count: [100, 1000, 10_000, 100_000]
  - workload.input: [tokens]
  - {workload.documents.size: [40kB, 400kB, 2MB], workload.documents.count: [1], workload.queries.count: [100]}
quick:
  workload.timed: 20
  workload.first_sight: 10
  workload.documents.count: 100
  sweep:
    - workload.queries.count: [100, 1000]
    - workload.input: [tokens]
    - {workload.documents.size: [40kB, 100kB], workload.documents.count: [1], workload.queries.count: [100]}
display:
  workload.queries.count: Queries
  workload.documents.size: Size of the document
  workload.documents.count: Documents
  workload.input: Input
  byte_rate: Rate
  dom: DOM (lxml)
  sax: SAX
  yfilter: YFilter
  lazy-dfa: lazy DFA
table: [byte_rate, rss_bytes, states, prepare_seconds]
plots:
  - {name: queries-rate, x: workload.queries.count, y: byte_rate, where: &many {workload.documents.size: null, workload.input: characters}}
  - {name: queries-memory, x: workload.queries.count, y: rss_bytes, where: *many}
  - {name: size-rate, x: workload.documents.size, y: byte_rate, where: &one {workload.documents.count: 1}}
  - {name: size-memory, x: workload.documents.size, y: rss_bytes, where: *one}
  - {name: input-rate, kind: bar, x: workload.input, y: byte_rate, algorithms: [sax, yfilter, lazy-dfa], where: {workload.queries.count: 1000}}
claims:
  - name: sharing
    text: From 1,000 queries on, sharing prefixes is faster than an automaton for each query
    metric: byte_rate
    algorithm: yfilter
    versus: sax
    where: {workload.queries.count: [1000, 10_000, 100_000]}
    at_least: 1
  - name: determinism
    text: Once warm, the lazy DFA is at least twice as fast as the shared NFA
    metric: byte_rate
    algorithm: lazy-dfa
    versus: yfilter
    where: *many
    at_least: 2
  - name: tokens
    text: Ready tokens are faster than characters
    metric: byte_rate
    algorithm: lazy-dfa
    where: {workload.input: tokens}
    versus_where: {workload.input: characters}
    at_least: 1

name: views-pathway
family: views
seed: 1
repetitions: 6
timeout: 600
title: A four-table outer join of TPC-H against Pathway
workload:
  tpch: {scale: 0.1}
  changes:
    rows: 1000
    transactions: 25
    tables: [all]
    inserts: 1.0
    deletes: 1.0
    updates: 1.0
algorithms:
- counting: {label: counting}
- pathway: {label: pathway}
baseline: pathway
display: {pathway: Pathway}
table: [service_rate, transaction_seconds, prepare_seconds, rss_bytes]
plots:
- {y: service_rate}
claims:
- {text: At least twice Pathway, algorithm: counting, versus: pathway, at_least: 2}
tolerance: 1.0e-09

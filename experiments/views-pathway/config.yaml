# Delta maintenance against an incremental engine. Without Pathway installed its trials are skipped.
# Scale 1 takes about 3 minutes and 11 GB for each of its trials: --set workload.tpch.scale=1
family: views
title: A four-table outer join of TPC-H against Pathway

workload:
  tpch: {scale: 0.1}
  changes: {rows: 1000, transactions: 25}

algorithms: [counting, pathway]
baseline: pathway

display: {pathway: Pathway}
table: [service_rate, transaction_seconds, prepare_seconds, rss_bytes]
plots:
  - {y: service_rate}

claims:
  - {text: At least twice Pathway, algorithm: counting, versus: pathway, at_least: 2}

quick:
  workload.tpch.scale: 0.02

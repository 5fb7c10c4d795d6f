# For a scrape job named `causeway`, which sends the admin token as its bearer token.
groups:
  - name: causeway
    rules:
      - alert: CausewayDown
        expr: up{job="causeway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} doesn't answer."
      - alert: CausewayDiskFilling
        expr: causeway_disk_free_bytes < 0.1 * causeway_disk_bytes and causeway_disk_free_bytes < 10 * 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is filling. Free it, or set storage.retention."
      - alert: CausewayLosingRows
        expr: increase(causeway_journal_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} refuses writes. Free it before any restart."
      - alert: CausewayStoreDown
        expr: causeway_store_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't reach the store, and its journal is growing."
      - alert: CausewayLearnerDown
        expr: max(causeway_learner_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No learner is running. Releases expire to the baseline within the hour.
      - alert: CausewayFailingOpen
        expr: sum by (stage) (increase(causeway_failed_open_total[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The proxy keeps failing to {{ $labels.stage }}. Its log has the cause."
      - alert: CausewayUpstreamErrors
        expr: >-
          sum by (route) (rate(causeway_requests_total{ended=~"upstream_.*"}[5m]))
          / sum by (route) (rate(causeway_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The upstream fails more than 5% of the requests on {{ $labels.route }}."
      - alert: CausewayBudgetSpent
        expr: max(causeway_spent_calls) >= max(causeway_daily_calls > 0)
        labels: {severity: info}
        annotations:
          summary: Today's background calls are spent. Learning waits for midnight UTC.

# Prometheus alert rules. They expect one store's processes to be scraped as the job `matinee`.
# Every process reports the store's own figures, so those are combined with max, not sum.
groups:
  - name: matinee
    rules:
      - alert: MatineeDown
        expr: up{job="matinee"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its last log line says why it ended."
      - alert: MatineeRedisUnreachable
        expr: matinee_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis. Run matinee doctor."
      - alert: MatineeKafkaUnreachable
        expr: matinee_kafka_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka. Run matinee doctor."
      - alert: MatineeUnhealthy
        expr: matinee_healthy == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is unhealthy. Run matinee doctor."
      - alert: MatineeRoleMissing
        expr: max by (job, role) (matinee_processes{role=~"agents|trainer"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No process has the {{ $labels.role }} role."
      - alert: MatineeFallingBehind
        expr: max by (job) (matinee_lag_records > 10000 and deriv(matinee_lag_records[10m]) >= 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} records are waiting, and their number is not falling. Add agents."
      - alert: MatineeListsLate
        expr: matinee_freshness_seconds > 10 and changes(matinee_freshness_seconds[2m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Lists are written {{ $value | humanizeDuration }} after their events."
      - alert: MatineeRejectingRecords
        expr: >-
          max by (job) (rate(matinee_rejected_records_total[10m]))
          > 0.01 * max by (job) (rate(matinee_records_total[10m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of records are rejected. The dashboard's Health page has the reasons."
      - alert: MatineeWrongScale
        expr: max by (job) (matinee_ratings_outside_scale_ratio) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of ratings are outside the store's scale, and are
            refused. Run matinee rescale LOW:HIGH, which takes them back in.
      - alert: MatineeRequestsFailing
        expr: >-
          sum by (job) (rate(matinee_http_requests_total{code=~"5.."}[5m]))
          > 0.01 * sum by (job) (rate(matinee_http_requests_total[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 1% of HTTP requests fail."
      - alert: MatineeRecommendationsSlow
        expr: >-
          histogram_quantile(0.99, sum by (job, le)
          (rate(matinee_http_request_duration_seconds_bucket{route="/v1/recommendations"}[5m])))
          > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The slowest 1% of lists take over {{ $value | humanizeDuration }}."
      - alert: MatineeTrainingFailed
        expr: max by (job) (matinee_last_training_failed) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The last training failed. matinee models gives the reason."
      - alert: MatineeModelOld
        expr: >-
          time() - max by (job) (matinee_model_trained_timestamp_seconds) > 2 * 86400
          and max by (job) (increase(matinee_records_total[1d])) > 0
        for: 3h
        labels: { severity: warning }
        annotations:
          summary: "Events keep coming, but the model in use is over two days old."
      - alert: MatineeNoBetterThanTrending
        expr: >-
          max by (job) (matinee_live_hits{list="served"})
          < 0.9 * max by (job) (matinee_live_hits{list="trending"})
          and max by (job) (matinee_live_hits{list="trending"}) > 500
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "Over the last day, trending would have hit more often than the lists served."

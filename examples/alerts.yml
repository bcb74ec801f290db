# Prometheus rules for routers that are scraped as the job "shoal". The thresholds are a start.
groups:
  - name: shoal
    rules:
      - alert: ShoalRouterDown
        expr: up{job="shoal"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Router {{ $labels.instance }} does not answer.

      - alert: ShoalShardDown
        expr: min by (shard) (shoal_shard_up) == 0
        for: 30s
        labels: { severity: page }
        annotations:
          summary: A router finds no primary for shard {{ $labels.shard }}.

      - alert: ShoalTransactionsInDoubt
        expr: max by (shard) (shoal_in_doubt_transactions) > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Prepared transactions hold locks on {{ $labels.shard }}. Their deciding shard may be down.

      - alert: ShoalServerErrors
        expr: sum by (class) (rate(shoal_errors_total{class=~"08|53|58|XX"}[5m])) > 0.1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Clients get errors of class {{ $labels.class }}.

      - alert: ShoalShardSlow
        expr: histogram_quantile(0.99, sum by (shard, le) (rate(shoal_shard_round_trip_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: One in a hundred requests to {{ $labels.shard }} takes over a second.

      - alert: ShoalPoolQueues
        expr: min_over_time(shoal_pool_waiting_transactions[5m]) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Transactions keep queueing on {{ $labels.instance }}. Look for long ones, or raise pool_size.

      - alert: ShoalNearMaxClients
        expr: shoal_clients / shoal_max_clients > 0.9
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Router {{ $labels.instance }} will soon refuse clients.

      - alert: ShoalReplicaDown
        expr: min by (shard, replica) (shoal_replica_up) == 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Replica {{ $labels.replica }} of {{ $labels.shard }} is down or does not follow its primary.

      - alert: ShoalReplicaBehind
        expr: max by (shard, replica) (shoal_replica_lag_bytes) > 256 * 2^20
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Replica {{ $labels.replica }} of {{ $labels.shard }} is {{ $value | humanize1024 }}B behind.

      - alert: ShoalJobFailed
        expr: max(delta(shoal_failed_jobs[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A job has failed. shoal.jobs has its error.

      - alert: ShoalJobKeepsRetrying
        expr: max by (id) (shoal_job_retrying) == 1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: Job {{ $labels.id }} keeps meeting an error.

      - alert: ShoalMoveBehind
        expr: max by (id) (shoal_job_lag_bytes) > 4 * 2^30
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Job {{ $labels.id }} holds much log. At shoal.max_held_wal it must copy again.

      - alert: ShoalCopyBehind
        expr: max by (copy) (shoal_copy_lag_seconds) > 60
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: The second copy {{ $labels.copy }} is {{ $value | humanizeDuration }} old.

      - alert: ShoalSagaStuck
        expr: max(shoal_jobs{kind="saga", phase="stuck"}) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: A saga cannot undo a step. shoal.sagas has its error.

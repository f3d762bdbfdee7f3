# Prometheus alert rules. They assume that the scrape job is called `leasehold`.
groups:
  - name: leasehold
    rules:
      - alert: LeaseholdNoServer
        expr: absent(up{job="leasehold"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Leasehold server is scraped, so no other alert can fire. They may all be down."
      - alert: LeaseholdServerDown
        expr: up{job="leasehold"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Clients with another URL are not affected."
      - alert: LeaseholdStoreDown
        expr: leasehold_store_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis, so it grants and renews nothing."
      - alert: LeaseholdStoreUnfit
        expr: leasehold_store_warnings > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A Redis primary is down, full or has an unsafe setting, so it grants nothing. `leasehold health` names it."
      - alert: LeaseholdStoreErrors
        expr: rate(leasehold_store_errors_total[5m]) > 0.01 * rate(leasehold_store_call_seconds_count[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the store calls of {{ $labels.instance }} fail. Its log says why."
      - alert: LeaseholdStoreSlow
        expr: histogram_quantile(0.99, rate(leasehold_store_call_seconds_bucket[5m])) > 0.128
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Store calls of {{ $labels.instance }} take over 128 ms, which endangers short leases."
      - alert: LeaseholdRecoveryPause
        expr: increase(leasehold_recovery_pauses_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis may have lost writes, so grants had to wait. The servers' logs say what they restored."
      - alert: LeaseholdServerAwaited
        expr: leasehold_recovery_awaited > 0
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: "Grants wait for a silent server, which the log of {{ $labels.instance }} names."
      - alert: LeaseholdRecoveryNeedsOperator
        expr: leasehold_recovery_needs_operator > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Grants wait for missing servers, however long. Run `leasehold recover`."
      - alert: LeaseholdFewerInSync
        expr: leasehold_servers_in_sync < leasehold_servers_could_be_in_sync
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Fewer servers are in sync than could be. `leasehold health` names the others."
      - alert: LeaseholdConflict
        expr: increase(leasehold_recovery_conflicts_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Two holders of a lock may have overlapped. The log of {{ $labels.instance }} names the lock and the fence."
      - alert: LeaseholdMemoryFull
        expr: leasehold_remembered > 0.9 * leasehold_max_remembered or increase(leasehold_unremembered_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at or near --max-remembered, or its disk is full. New marks and long leases then get 429."
      - alert: LeaseholdNearlyFull
        expr: leasehold_waiters > 0.8 * leasehold_max_waiters
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near --max-waiters."
      - alert: LeaseholdRefusingConnections
        expr: increase(leasehold_refused_connections_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is at --max-connections, so renewals may be refused."
      - alert: LeaseholdOverloaded
        expr: sum by (instance) (rate(leasehold_requests_total{outcome="overloaded"}[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps answering 429. The counts by key show whose requests those are."
      - alert: LeaseholdLeasesLost
        expr: increase(leasehold_requests_total{operation="renew", outcome="lease_lost"}[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "Holders keep losing their leases. They may renew too late."
      - alert: LeaseholdReloadFailed
        expr: increase(leasehold_failed_reloads_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its keys file or certificate, and keeps the old one."
      - alert: LeaseholdJobOverdue
        expr: max(leasehold_jobs{state="overdue"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A job has not started on time, or hangs. `leasehold jobs --state overdue` names it."
      - alert: LeaseholdJobFailed
        expr: max(leasehold_jobs{state="failed"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A job's last run failed. `leasehold jobs --state failed` names it."
      - alert: LeaseholdNotificationsFailing
        expr: increase(leasehold_failed_notifications_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver notifications. Its log says why."
      - alert: LeaseholdKeyExpiring
        expr: max(leasehold_expiring_keys) > 0
        labels: {severity: warning}
        annotations:
          summary: "An API key expires within a week. `leasehold health` names it."

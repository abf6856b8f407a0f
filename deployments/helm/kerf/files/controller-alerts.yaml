groups:
  - name: kerf-controller
    rules:
      - alert: KerfControllerDown
        expr: absent(leader_election_master_status{name="kerf-controller"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No kerf-controller is at work.
          description: Pods still get free devices, but none is preempted, moved or healed. See the Deployment's pods and their logs.
      - alert: KerfPlansExpiring
        expr: sum(increase(kerf_controller_plans_total{outcome="Expired"}[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: Plans to make room for pods keep running out of time.
          description: Pods may be evicted in vain. kubectl get plans.kerf.dev says what each plan waited for.
      - alert: KerfUsageStalled
        expr: time() - max(kerf_usage_accounted_until_timestamp_seconds) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: kerf-controller stores no totals of usage.
          description: Pods that come and go meanwhile may never be charged. The leading controller's log has the cause.

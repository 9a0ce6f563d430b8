# Every worker reports the fleet's gauges, so those take `max`. Counters are each worker's own, and take `sum`.
# `namespace` keeps fleets apart on Kubernetes, and elsewhere is simply absent.
groups:
  - name: turnwheel
    rules:
      - alert: TurnwheelNoWorkers
        expr: absent(turnwheel_worker_state{state="ready"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker is ready, so no turn makes progress."
          runbook: docs/how-to/runbook.md#turnwheelnoworkers

      - alert: TurnwheelRedisUnreachable
        expr: count by (namespace) (turnwheel_redis_up == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Workers that cannot reach Redis: {{ $value }}."
          runbook: docs/how-to/runbook.md#turnwheelredisunreachable

      - alert: TurnwheelRedisMemoryHigh
        expr: max by (namespace) (turnwheel_redis_memory_ratio) > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis uses {{ $value | humanizePercentage }} of maxmemory. New turns are refused from 85%."
          runbook: docs/how-to/runbook.md#turnwheelredismemoryhigh

      - alert: TurnwheelWorkerStalled
        expr: turnwheel_worker_state{state="stalled"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The worker at {{ $labels.instance }} has stopped taking work."
          runbook: docs/how-to/runbook.md#turnwheelworkerstalled

      - alert: TurnwheelStuckThreads
        expr: turnwheel_stuck_threads > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Threads at {{ $labels.instance }} that were told to stop and have not: {{ $value }}."
          runbook: docs/how-to/runbook.md#turnwheelstuckthreads

      - alert: TurnwheelQueueUnserved
        expr: |
          max by (namespace, queue) (turnwheel_queue_depth) > 0
          and max by (namespace, queue) (turnwheel_queue_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Tasks wait in {{ $labels.queue }}, which no worker serves."
          runbook: docs/how-to/runbook.md#turnwheelqueueunserved

      - alert: TurnwheelQueueSlow
        expr: |
          max by (namespace, queue) (turnwheel_queue_oldest_message_age_seconds) > 60
          and max by (namespace, queue) (turnwheel_queue_workers) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest task in {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
          runbook: docs/how-to/runbook.md#turnwheelqueueslow

      - alert: TurnwheelTurnsBlocked
        expr: max by (namespace, reason) (turnwheel_blocked{reason!="quota"}) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Tasks that wait for a {{ $labels.reason }}: {{ $value }}."
          runbook: docs/how-to/runbook.md#turnwheelturnsblocked

      - alert: TurnwheelTurnsFailing
        expr: |
          sum by (namespace) (rate(turnwheel_turns_total{status="failed"}[5m]))
          / sum by (namespace) (rate(turnwheel_turns_total[5m])) > 0.1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of turns fail."
          runbook: docs/how-to/runbook.md#turnwheelturnsfailing

      - alert: TurnwheelProviderAccessDenied
        expr: |
          sum by (namespace, provider, code) (increase(turnwheel_provider_errors_total{
            code=~"provider_(authentication|quota_exhausted|not_configured)"
          }[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Steps fail at {{ $labels.provider }} with {{ $labels.code }}."
          runbook: docs/how-to/runbook.md#turnwheelprovideraccessdenied

      - alert: TurnwheelProviderErrors
        expr: |
          sum by (namespace, provider) (rate(turnwheel_provider_errors_total[5m]))
          / sum by (namespace, provider) (rate(turnwheel_steps_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.provider }} fail."
          runbook: docs/how-to/runbook.md#turnwheelprovidererrors

      - alert: TurnwheelToolFailing
        expr: |
          sum by (namespace, tool) (rate(turnwheel_calls_total{outcome="failed", tool!="other"}[5m]))
          / sum by (namespace, tool) (rate(turnwheel_calls_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.tool }} fail."
          runbook: docs/how-to/runbook.md#turnwheeltoolfailing

      - alert: TurnwheelUnknownOutcomes
        expr: sum by (namespace, tool) (increase(turnwheel_calls_total{outcome="unknown", tool!="exec"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A call to {{ $labels.tool }} may or may not have taken effect."
          runbook: docs/how-to/runbook.md#turnwheelunknownoutcomes

      - alert: TurnwheelWorkersLost
        expr: sum by (namespace) (increase(turnwheel_takeovers_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Work was taken over from a worker that died or froze."
          runbook: docs/how-to/runbook.md#turnwheelworkerslost

      - alert: TurnwheelWebhookBacklog
        expr: max by (namespace) (turnwheel_webhook_backlog) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} webhooks are yet to be delivered."
          runbook: docs/how-to/runbook.md#turnwheelwebhookbacklog

      - alert: TurnwheelWebhooksGivenUp
        expr: sum by (namespace) (increase(turnwheel_webhooks_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A webhook has used up its retries."
          runbook: docs/how-to/runbook.md#turnwheelwebhooksgivenup

      - alert: TurnwheelArchiveUnreachable
        expr: count by (namespace) (turnwheel_archive_up == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Workers that cannot use the archive: {{ $value }}."
          runbook: docs/how-to/runbook.md#turnwheelarchiveunreachable

      - alert: TurnwheelArchiveBehind
        expr: max by (namespace) (turnwheel_archive_overdue_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Archiving or erasing is {{ $value | humanizeDuration }} behind."
          runbook: docs/how-to/runbook.md#turnwheelarchivebehind

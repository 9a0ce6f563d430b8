# promtool test rules deploy/prometheus/rules.test.yml
# Each alert is quiet at first, beside series that must not set it off, and then fires.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'turnwheel_worker_state{instance="a", state="ready"}', values: 1x10 0x20}
      - {series: 'turnwheel_worker_state{instance="b", state="ready"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: TurnwheelNoWorkers, eval_time: 12m, exp_alerts: []}
      - alertname: TurnwheelNoWorkers
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No worker is ready, so no turn makes progress."
              runbook: docs/how-to/runbook.md#turnwheelnoworkers

  - interval: 1m
    input_series:
      - {series: 'turnwheel_redis_up{instance="a"}', values: 1 0 1x8 0x10}
      - {series: 'turnwheel_redis_up{instance="b"}', values: 1x20}
    alert_rule_test:
      - {alertname: TurnwheelRedisUnreachable, eval_time: 1m, exp_alerts: []}
      - alertname: TurnwheelRedisUnreachable
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Workers that cannot reach Redis: 1."
              runbook: docs/how-to/runbook.md#turnwheelredisunreachable

  - interval: 1m
    input_series:
      - {series: 'turnwheel_redis_memory_ratio{instance="a"}', values: 0.7x10 0.8x10}
      - {series: 'turnwheel_redis_memory_ratio{instance="b"}', values: 0.7x10 0.8x10}
    alert_rule_test:
      - {alertname: TurnwheelRedisMemoryHigh, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelRedisMemoryHigh
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Redis uses 80% of maxmemory. New turns are refused from 85%."
              runbook: docs/how-to/runbook.md#turnwheelredismemoryhigh

  - interval: 1m
    input_series:
      - {series: 'turnwheel_worker_state{instance="a", state="stalled"}', values: 0x10 1x10}
      - {series: 'turnwheel_worker_state{instance="b", state="draining"}', values: 1x20}
    alert_rule_test:
      - {alertname: TurnwheelWorkerStalled, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelWorkerStalled
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: stalled}
            exp_annotations:
              summary: "The worker at a has stopped taking work."
              runbook: docs/how-to/runbook.md#turnwheelworkerstalled

  - interval: 1m
    input_series:
      - {series: 'turnwheel_stuck_threads{instance="a"}', values: 0 3x20}
      - {series: 'turnwheel_stuck_threads{instance="b"}', values: 1x5 0x20}
    alert_rule_test:
      - {alertname: TurnwheelStuckThreads, eval_time: 5m, exp_alerts: []}
      - alertname: TurnwheelStuckThreads
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Threads at a that were told to stop and have not: 3."
              runbook: docs/how-to/runbook.md#turnwheelstuckthreads

  - interval: 1m
    input_series:
      - {series: 'turnwheel_queue_depth{queue="gpu"}', values: 0x10 4x10}
      - {series: 'turnwheel_queue_workers{queue="gpu"}', values: 0x20}
      - {series: 'turnwheel_queue_depth{queue="tools"}', values: 9x20}
      - {series: 'turnwheel_queue_workers{queue="tools"}', values: 2x20}
    alert_rule_test:
      - {alertname: TurnwheelQueueUnserved, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelQueueUnserved
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, queue: gpu}
            exp_annotations:
              summary: "Tasks wait in gpu, which no worker serves."
              runbook: docs/how-to/runbook.md#turnwheelqueueunserved

  - interval: 1m
    input_series:
      - {series: 'turnwheel_queue_oldest_message_age_seconds{queue="tools"}', values: 30x10 90x10}
      - {series: 'turnwheel_queue_workers{queue="tools"}', values: 2x20}
      - {series: 'turnwheel_queue_oldest_message_age_seconds{queue="gpu"}', values: 900x20}
      - {series: 'turnwheel_queue_workers{queue="gpu"}', values: 0x20}
    alert_rule_test:
      - {alertname: TurnwheelQueueSlow, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelQueueSlow
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, queue: tools}
            exp_annotations:
              summary: "The oldest task in tools has waited 1m 30s."
              runbook: docs/how-to/runbook.md#turnwheelqueueslow

  - interval: 1m
    input_series:
      - {series: 'turnwheel_turns_total{instance="a", status="failed"}', values: 0+1x15 35+20x20}
      - {series: 'turnwheel_turns_total{instance="b", status="completed"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: TurnwheelTurnsFailing, eval_time: 15m, exp_alerts: []}
      - alertname: TurnwheelTurnsFailing
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "25% of turns fail."
              runbook: docs/how-to/runbook.md#turnwheelturnsfailing

  - interval: 1m
    input_series:
      - {series: 'turnwheel_provider_errors_total{provider="openai", code="provider_authentication"}', values: 0x10 1x10}
      - {series: 'turnwheel_provider_errors_total{provider="xai", code="provider_overloaded"}', values: 0+5x20}
    alert_rule_test:
      - {alertname: TurnwheelProviderAccessDenied, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelProviderAccessDenied
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, provider: openai, code: provider_authentication}
            exp_annotations:
              summary: "Steps fail at openai with provider_authentication."
              runbook: docs/how-to/runbook.md#turnwheelprovideraccessdenied

  - interval: 1m
    input_series:
      - {series: 'turnwheel_provider_errors_total{provider="xai", code="provider_overloaded"}', values: 0+1x15 45+30x20}
      - {series: 'turnwheel_steps_total{provider="xai"}', values: 0+60x40}
      - {series: 'turnwheel_steps_total{provider="openai"}', values: 0+6000x40}
    alert_rule_test:
      - {alertname: TurnwheelProviderErrors, eval_time: 15m, exp_alerts: []}
      - alertname: TurnwheelProviderErrors
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, provider: xai}
            exp_annotations:
              summary: "50% of requests to xai fail."
              runbook: docs/how-to/runbook.md#turnwheelprovidererrors

  - interval: 1m
    input_series:
      - {series: 'turnwheel_calls_total{tool="refund", outcome="failed"}', values: 0+1x15 45+30x20}
      - {series: 'turnwheel_calls_total{tool="refund", outcome="completed"}', values: 0+10x40}
      - {series: 'turnwheel_calls_total{tool="other", outcome="failed"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: TurnwheelToolFailing, eval_time: 15m, exp_alerts: []}
      - alertname: TurnwheelToolFailing
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, tool: refund}
            exp_annotations:
              summary: "75% of calls to refund fail."
              runbook: docs/how-to/runbook.md#turnwheeltoolfailing

  - interval: 1m
    input_series:
      - {series: 'turnwheel_calls_total{tool="refund", outcome="unknown"}', values: 0x10 1x10}
      - {series: 'turnwheel_calls_total{tool="exec", outcome="unknown"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: TurnwheelUnknownOutcomes, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelUnknownOutcomes
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: info, tool: refund}
            exp_annotations:
              summary: "A call to refund may or may not have taken effect."
              runbook: docs/how-to/runbook.md#turnwheelunknownoutcomes

  - interval: 1m
    input_series:
      - {series: 'turnwheel_takeovers_total{instance="a"}', values: 0x10 1x10}
      - {series: 'turnwheel_takeovers_total{instance="b"}', values: 7x5 0x15}
    alert_rule_test:
      - {alertname: TurnwheelWorkersLost, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelWorkersLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Work was taken over from a worker that died or froze."
              runbook: docs/how-to/runbook.md#turnwheelworkerslost

  - interval: 1m
    input_series:
      - {series: 'turnwheel_webhook_backlog{instance="a"}', values: 60x20 500x20}
      - {series: 'turnwheel_webhook_backlog{instance="b"}', values: 60x20 500x20}
    alert_rule_test:
      - {alertname: TurnwheelWebhookBacklog, eval_time: 20m, exp_alerts: []}
      - alertname: TurnwheelWebhookBacklog
        eval_time: 37m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "500 webhooks are yet to be delivered."
              runbook: docs/how-to/runbook.md#turnwheelwebhookbacklog

  - interval: 1m
    input_series:
      - {series: 'turnwheel_webhooks_total{outcome="failed"}', values: 0x10 1x10}
      - {series: 'turnwheel_webhooks_total{outcome="delivered"}', values: 0+9x20}
    alert_rule_test:
      - {alertname: TurnwheelWebhooksGivenUp, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelWebhooksGivenUp
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A webhook has used up its retries."
              runbook: docs/how-to/runbook.md#turnwheelwebhooksgivenup

  - interval: 1m
    input_series:
      - {series: 'turnwheel_blocked{instance="a", reason="provider"}', values: 0x10 572x10}
      - {series: 'turnwheel_blocked{instance="b", reason="provider"}', values: 0x10 572x10}
      - {series: 'turnwheel_blocked{instance="a", reason="rate"}', values: 0 9 0x18}
    alert_rule_test:
      - {alertname: TurnwheelTurnsBlocked, eval_time: 12m, exp_alerts: []}
      - alertname: TurnwheelTurnsBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, reason: provider}
            exp_annotations:
              summary: "Tasks that wait for a provider: 572."
              runbook: docs/how-to/runbook.md#turnwheelturnsblocked

  - interval: 1m
    input_series:
      - {series: 'turnwheel_archive_up{instance="a"}', values: 1 0 0 1x7 0x10}
      - {series: 'turnwheel_archive_up{instance="b"}', values: 1x20}
    alert_rule_test:
      - {alertname: TurnwheelArchiveUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: TurnwheelArchiveUnreachable
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Workers that cannot use the archive: 1."
              runbook: docs/how-to/runbook.md#turnwheelarchiveunreachable

  - interval: 1m
    input_series:
      - {series: 'turnwheel_archive_overdue_seconds{instance="a"}', values: 0 900x2 200x7 600x10}
      - {series: 'turnwheel_archive_overdue_seconds{instance="b"}', values: 0 900x2 200x7 600x10}
    alert_rule_test:
      - {alertname: TurnwheelArchiveBehind, eval_time: 10m, exp_alerts: []}
      - alertname: TurnwheelArchiveBehind
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Archiving or erasing is 10m 0s behind."
              runbook: docs/how-to/runbook.md#turnwheelarchivebehind

# Prometheus rules to start from. Also alert on `up == 0` for the job that scrapes /metrics.
groups:
  - name: postrider
    rules:
      - alert: PostriderDatabaseDown
        expr: postrider_database_up == 0
        for: 1m
        annotations:
          summary: The database is away or its disk is full. Nothing is accepted or sent.
      - alert: PostriderReceiptsWaiting
        expr: max(postrider_transactional_wait_seconds) > 300
        annotations:
          summary: A transactional message has waited for five minutes.
      - alert: PostriderAccountPaused
        expr: max(postrider_accounts_paused) > 0
        for: 10m
        annotations:
          summary: A provider is unreachable, or refuses an account.
      - alert: PostriderSendingPaused
        expr: max(postrider_sending_paused) == 1
        for: 30m
        annotations:
          summary: All sending is paused, as after a restore.
      - alert: PostriderDoubt
        expr: sum(increase(postrider_attempts_total{verdict="doubt"}[15m])) > 10
        annotations:
          summary: A provider keeps losing its answers.
      - alert: PostriderWebhooksBehind
        expr: max(postrider_webhook_calls_pending) > 1000
        for: 30m
        annotations:
          summary: An endpoint is not taking its calls.
      - alert: PostriderJobsFailing
        expr: max(postrider_jobs_failing) > 0
        for: 10m
        annotations:
          summary: A background job keeps failing. The log has the cause.

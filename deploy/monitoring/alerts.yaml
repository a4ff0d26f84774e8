# Prometheus rules for the gateway and the syncer. The replicas of one installation must share `job` and `namespace`.
groups:
- name: kubeveil
  rules:
  - alert: KubeveilErrors
    expr: |
      sum by (job, namespace) (rate(kubeveil_requests_total{code=~"5.."}[5m]))
        / sum by (job, namespace) (rate(kubeveil_requests_total[5m])) > 0.05
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.job }} fail."
      description: The log has the cause of each failure that is not the API server's own answer.
  - alert: KubeveilSlow
    expr: |
      histogram_quantile(0.99, sum by (job, namespace, le)
        (rate(kubeveil_request_duration_seconds_bucket{verb="get"}[5m]))) > 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "One in a hundred reads of a single object through {{ $labels.job }} takes over a second."
      description: The time includes the API server's, so look at that first.
  - alert: KubeveilThrottling
    expr: sum by (job, namespace) (rate(kubeveil_refusals_total{reason="TooManyRequests"}[5m])) > 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.job }} keeps refusing requests that are past a limit."
      description: The audit log names the tenant, in lines with the code 429.
  - alert: KubeveilNoLeader
    expr: max by (job, namespace) (kubeveil_leader) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "No replica of {{ $labels.job }} reconciles."
      description: The log says why the Lease cannot be taken.
  - alert: KubeveilConfigInvalid
    expr: kubeveil_config_valid == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} runs on its last good configuration, and would not start again."
      description: The log has the line and the cause.
  - alert: KubeveilCAExpiring
    expr: min by (job, namespace) (kubeveil_certificate_expiry_timestamp_seconds{certificate="ca"}) - time() < 30 * 86400
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "The CA of {{ $labels.job }} expires in {{ $value | humanizeDuration }}."
      description: Rotate it, and hand out new kubeconfigs.
  - alert: KubeveilServingCertificateExpiring
    expr: kubeveil_certificate_expiry_timestamp_seconds{certificate="serving"} - time() < 3 * 86400
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "The certificate that {{ $labels.instance }} serves expires in {{ $value | humanizeDuration }}."
      description: Its CA is about to expire, or whatever fills --tls-dir has stopped. Lower the threshold for lifetimes under ten days.
  - alert: KubeveilReconcileErrors
    expr: sum by (job, namespace, module) (rate(kubeveil_reconcile_errors_total[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The module {{ $labels.module }} of {{ $labels.job }} keeps failing."
      description: The leader's /modules page has the last error.
  - alert: KubeveilQueueStuck
    expr: min_over_time(kubeveil_module_queue_length[15m]) > 100
    labels: {severity: warning}
    annotations:
      summary: "The queue of the module {{ $labels.module }} of {{ $labels.job }} does not empty."
      description: The leader's /modules page shows its state.

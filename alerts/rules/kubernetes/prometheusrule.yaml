# Written by `stallwatch alerts`. To change it, change the config file and run that again.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: stallwatch
  labels:
    app.kubernetes.io/name: stallwatch
spec:
  groups:
  - name: StallwatchPoolPending
    interval: 15s
    rules:
    - record: stallwatch:pool_pending:sustained
      expr: |-
        (
          (stallwatch_pool_queued_seconds_total - stallwatch_pool_queued_seconds_total offset 1m > 54)
          / ignoring (kind, pool) group_left ()
          (timestamp(stallwatch_worker_up) - timestamp(stallwatch_worker_up offset 1m))
          > 0.9
        )
        or
        (
          (sum without (cause, holder, target, site) (count_over_time(stallwatch_stall_info{kind=~"http|db|redis|threads|bulkhead"}[3m])) >= 2)
          / ignoring (kind, pool) group_left ()
          (count_over_time(stallwatch_worker_up[3m]) and stallwatch_worker_up offset 2m)
          > 0.5
          and ignoring (kind, pool) resets(stallwatch_process_cpu_seconds_total[3m]) >= 2
        )
    - record: stallwatch:pool_pending:nothing_granted
      expr: |-
        (stallwatch_pool_acquired_total and stallwatch:pool_pending:sustained)
        == stallwatch_pool_acquired_total offset 1m
    - record: stallwatch:bulkhead:harmful
      expr: |-
        count by (cluster, namespace, job, service_name, kind, pool) (
          (stallwatch_stall_info{kind="bulkhead", cause=~"leak|deadlock"})
          or
          (
            stallwatch_stall_info{kind="bulkhead", cause!="overload"}
            and ignoring (cause, holder, target, site) stallwatch_pool_pending_inbound{kind="bulkhead"} > 0
            unless ignoring (cause, holder, target, site) stallwatch_pool_oldest_inbound_wait_seconds{kind="bulkhead"} <= 10
          )
        )
    - record: stallwatch:pool_pending:sustained_critical
      expr: |-
        (
          (
            count by (cluster, namespace, job, service_name, kind, pool) (
              stallwatch:pool_pending:sustained{kind!="bulkhead"}
              or stallwatch:pool_pending:sustained and on (cluster, namespace, job, service_name, kind, pool) stallwatch:bulkhead:harmful
            )
          )
          >= on (cluster, namespace, job, service_name) group_left ()
          (count by (cluster, namespace, job, service_name) (last_over_time(stallwatch_worker_up[150s])) / 2)
        )
        or
        (
          count by (cluster, namespace, job, service_name, kind, pool) (
            (
              stallwatch:pool_pending:sustained{kind!="bulkhead"}
              or stallwatch:pool_pending:sustained and on (cluster, namespace, job, service_name, kind, pool) stallwatch:bulkhead:harmful
            )
            and
            (stallwatch:pool_pending:nothing_granted)
          )
        )
    - alert: StallwatchPoolPending
      expr: |-
        (
          (
            (
              count by (cluster, namespace, job, service_name, kind, pool) (
                stallwatch:pool_pending:sustained{kind!="bulkhead"}
                or stallwatch:pool_pending:sustained and on (cluster, namespace, job, service_name, kind, pool) stallwatch:bulkhead:harmful
              )
            )
            >= on (cluster, namespace, job, service_name) group_left ()
            (count by (cluster, namespace, job, service_name) (last_over_time(stallwatch_worker_up[150s])) / 2)
          )
          or
          (
            count by (cluster, namespace, job, service_name, kind, pool) (
              (
                stallwatch:pool_pending:sustained{kind!="bulkhead"}
                or stallwatch:pool_pending:sustained and on (cluster, namespace, job, service_name, kind, pool) stallwatch:bulkhead:harmful
              )
              and
              (stallwatch:pool_pending:nothing_granted)
            )
          )
        )
        or
        (max_over_time(stallwatch:pool_pending:sustained_critical[5m]))
      labels:
        severity: critical
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ or $labels.service_name $labels.job }}: pool {{ $labels.pool }} ({{ $labels.kind }}) is stalled{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $this)
          }}{{ $worker := printf `%s,instance=%q,worker=%q` $this (index .Labels "instance") (index .Labels "worker") }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $worker)
          }}: {{ printf "%.0f" .Value }}{{ end }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_limit{%[1]s}[150s]))` $worker)
          }} of {{ printf "%.0f" .Value }}{{ end }} leased{{ range query
            (printf `max(last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $worker)
          }}, {{ printf "%.0f" .Value }} pending{{ end }}{{ end }}.{{ $service := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" }} Stuck behind pool {{ .Labels.target }}{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` (printf `%s,pool=%q` $service (index .Labels `target`)))
          }}: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}{{ end }}.{{ else }} Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ end }}{{ else }} No diagnosis yet.{{ range query
            (printf `topk(1, sum by (holder, target) (last_over_time(stallwatch_pool_holder_leases{%[1]s}[150s])) > 0)` $this)
          }} Top holder: {{ .Labels.holder }}{{ with .Labels.target }}, calling {{ . }}{{ end }}.{{ end }}{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `count(stallwatch:pool_pending:sustained{%[1]s})` $this)
          }}Callers keep waiting for a slot on {{ printf "%.0f" .Value }} worker(s).{{ else }}The queue has eased; the alert ends unless it returns.{{ end }}{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $this)
          }} Run `stallwatch why` on {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        cause: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ .Labels.cause }}{{ end }}
        role: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" "blocked_loop" }}behind{{ else }}root{{ end }}{{ else }}{{ if eq $labels.kind "threads" }}behind{{ else }}root{{ end }}{{ end }}
        dashboard_url: /d/stallwatch-pools?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}{{ with $labels.pool }}&var-pool={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchPoolPending.md
    - alert: StallwatchPoolPending
      expr: |-
        (
          (max by (cluster, namespace, job, service_name, kind, pool) (stallwatch:pool_pending:sustained))
          or
          (
            max by (cluster, namespace, job, service_name, kind, pool) (max_over_time(stallwatch:pool_pending:sustained[5m]))
            and on (cluster, namespace, job, service_name, kind, pool)
            ALERTS{alertname="StallwatchPoolPending", severity="warning", alertstate="firing"}
          )
        )
        unless on (cluster, namespace, job, service_name, kind, pool)
        (ALERTS{alertname="StallwatchPoolPending", severity="critical"})
      labels:
        severity: warning
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ or $labels.service_name $labels.job }}: pool {{ $labels.pool }} ({{ $labels.kind }}) is stalled{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $this)
          }}{{ $worker := printf `%s,instance=%q,worker=%q` $this (index .Labels "instance") (index .Labels "worker") }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $worker)
          }}: {{ printf "%.0f" .Value }}{{ end }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_limit{%[1]s}[150s]))` $worker)
          }} of {{ printf "%.0f" .Value }}{{ end }} leased{{ range query
            (printf `max(last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $worker)
          }}, {{ printf "%.0f" .Value }} pending{{ end }}{{ end }}.{{ $service := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" }} Stuck behind pool {{ .Labels.target }}{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` (printf `%s,pool=%q` $service (index .Labels `target`)))
          }}: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}{{ end }}.{{ else }} Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ end }}{{ else }} No diagnosis yet.{{ range query
            (printf `topk(1, sum by (holder, target) (last_over_time(stallwatch_pool_holder_leases{%[1]s}[150s])) > 0)` $this)
          }} Top holder: {{ .Labels.holder }}{{ with .Labels.target }}, calling {{ . }}{{ end }}.{{ end }}{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `count(stallwatch:pool_pending:sustained{%[1]s})` $this)
          }}Callers keep waiting for a slot on {{ printf "%.0f" .Value }} worker(s).{{ else }}The queue has eased; the alert ends unless it returns.{{ end }}{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $this)
          }} Run `stallwatch why` on {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        cause: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ .Labels.cause }}{{ end }}
        role: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" "blocked_loop" }}behind{{ else }}root{{ end }}{{ else }}{{ if eq $labels.kind "threads" }}behind{{ else }}root{{ end }}{{ end }}
        dashboard_url: /d/stallwatch-pools?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}{{ with $labels.pool }}&var-pool={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchPoolPending.md
  - name: StallwatchPoolNearLimit
    interval: 15s
    rules:
    - record: stallwatch:pool_usage:over_threshold
      expr: |-
        irate(stallwatch_pool_leased_seconds_total[150s])
        / (stallwatch_pool_limit > 0)
        > 0.8 + 0.001
    - record: stallwatch:pool_usage:sustained
      expr: |-
        count_over_time(
          (sgn(stallwatch:pool_usage:over_threshold) or count_over_time(stallwatch:pool_usage:over_threshold[74s:15s]) >= 3)[6m:15s]
        ) * 15 >= 300
    - alert: StallwatchPoolNearLimit
      expr: |-
        (max by (cluster, namespace, job, service_name, kind, pool) (stallwatch:pool_usage:sustained))
        or
        (
          max by (cluster, namespace, job, service_name, kind, pool) (max_over_time(stallwatch:pool_usage:sustained[5m]))
          and on (cluster, namespace, job, service_name, kind, pool)
          ALERTS{alertname="StallwatchPoolNearLimit", severity="warning", alertstate="firing"}
        )
      labels:
        severity: warning
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ or $labels.service_name $labels.job }}: pool {{ $labels.pool }} ({{ $labels.kind }}) stays near its limit{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $this)
          }}{{ $worker := printf `%s,instance=%q,worker=%q` $this (index .Labels "instance") (index .Labels "worker") }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $worker)
          }}: {{ printf "%.0f" .Value }}{{ end }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_limit{%[1]s}[150s]))` $worker)
          }} of {{ printf "%.0f" .Value }}{{ end }} leased{{ range query
            (printf `max(last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $worker)
          }}, {{ printf "%.0f" .Value }} pending{{ end }}{{ end }}.{{ range query
            (printf `topk(1, sum by (holder, target) (last_over_time(stallwatch_pool_holder_leases{%[1]s}[150s])) > 0)` $this)
          }} Top holder: {{ .Labels.holder }}{{ with .Labels.target }}, calling {{ . }}{{ end }}.{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `count(stallwatch:pool_usage:over_threshold{%[1]s})` $this)
          }}Usage is over the threshold on {{ printf "%.0f" .Value }} worker(s), so a small slowdown would queue.{{ else }}Usage has eased; the alert ends unless it returns.{{ end }} `stallwatch doctor` suggests a size.
        role: symptom
        dashboard_url: /d/stallwatch-pools?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}{{ with $labels.pool }}&var-pool={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchPoolNearLimit.md
  - name: StallwatchPoolRejecting
    interval: 15s
    rules:
    - record: stallwatch:pool_rejecting:failed_total
      expr: stallwatch_pool_failed_total{reason=~"timeout|rejected"} > 0
    - record: stallwatch:pool_rejecting:granted
      expr: |-
        sum by (cluster, namespace, job, service_name, kind, pool) (
          (
            stallwatch_pool_acquired_total
            unless ignoring (kind, pool) max_over_time(stallwatch_worker_up[5m] offset 2m) == 1
            and on (cluster, namespace, job) stallwatch:worker:known offset 2m
          )
          or
          (increase(stallwatch_pool_acquired_total[2m]))
        )
    - record: stallwatch:pool_rejecting:share
      expr: |-
        1 / (1 + stallwatch:pool_rejecting:granted /
        (
          sum by (cluster, namespace, job, service_name, kind, pool) (
            (
              stallwatch:pool_rejecting:failed_total
              unless last_over_time(stallwatch:pool_rejecting:failed_total[5m] offset 2m)
              and on (cluster, namespace, job) stallwatch:worker:known offset 2m
            )
            or
            (increase(stallwatch:pool_rejecting:failed_total[2m]))
          ) >= 10
        ))
        > 0.05
    - record: stallwatch:pool_rejecting:share_critical
      expr: |-
        max by (cluster, namespace, job, service_name, kind, pool) (
          stallwatch:pool_rejecting:share{kind!="bulkhead"}
          or stallwatch:pool_rejecting:share and stallwatch:bulkhead:harmful
        )
    - alert: StallwatchPoolRejecting
      expr: |-
        (
          max by (cluster, namespace, job, service_name, kind, pool) (
            stallwatch:pool_rejecting:share{kind!="bulkhead"}
            or stallwatch:pool_rejecting:share and stallwatch:bulkhead:harmful
          )
        )
        or
        (
          max_over_time(stallwatch:pool_rejecting:share_critical[5m])
          and on (cluster, namespace, job, service_name, kind, pool)
          ALERTS{alertname="StallwatchPoolRejecting", severity="critical", alertstate="firing"}
        )
      for: 30s
      labels:
        severity: critical
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ or $labels.service_name $labels.job }}: pool {{ $labels.pool }} ({{ $labels.kind }}) refuses {{ $value | humanizePercentage }} of callers{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $this)
          }}{{ $worker := printf `%s,instance=%q,worker=%q` $this (index .Labels "instance") (index .Labels "worker") }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $worker)
          }}: {{ printf "%.0f" .Value }}{{ end }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_limit{%[1]s}[150s]))` $worker)
          }} of {{ printf "%.0f" .Value }}{{ end }} leased{{ range query
            (printf `max(last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $worker)
          }}, {{ printf "%.0f" .Value }} pending{{ end }}{{ end }}.{{ $service := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" }} Stuck behind pool {{ .Labels.target }}{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` (printf `%s,pool=%q` $service (index .Labels `target`)))
          }}: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}{{ end }}.{{ else }} Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ end }}{{ else }} No diagnosis yet.{{ range query
            (printf `topk(1, sum by (holder, target) (last_over_time(stallwatch_pool_holder_leases{%[1]s}[150s])) > 0)` $this)
          }} Top holder: {{ .Labels.holder }}{{ with .Labels.target }}, calling {{ . }}{{ end }}.{{ end }}{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          Attempts to get a slot time out or are rejected.{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $this)
          }} Run `stallwatch why` on {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        cause: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ .Labels.cause }}{{ end }}
        role: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" "blocked_loop" }}behind{{ else }}root{{ end }}{{ else }}{{ if eq $labels.kind "threads" }}behind{{ else }}root{{ end }}{{ end }}
        dashboard_url: /d/stallwatch-pools?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}{{ with $labels.pool }}&var-pool={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchPoolRejecting.md
    - alert: StallwatchPoolRejecting
      expr: |-
        (
          (max by (cluster, namespace, job, service_name, kind, pool) (stallwatch:pool_rejecting:share))
          or
          (
            max by (cluster, namespace, job, service_name, kind, pool) (max_over_time(stallwatch:pool_rejecting:share[5m]))
            and on (cluster, namespace, job, service_name, kind, pool)
            ALERTS{alertname="StallwatchPoolRejecting", severity="warning", alertstate="firing"}
          )
        )
        unless on (cluster, namespace, job, service_name, kind, pool)
        (ALERTS{alertname="StallwatchPoolRejecting", severity="critical"})
      for: 30s
      labels:
        severity: warning
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ or $labels.service_name $labels.job }}: pool {{ $labels.pool }} ({{ $labels.kind }}) refuses {{ $value | humanizePercentage }} of callers{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $this)
          }}{{ $worker := printf `%s,instance=%q,worker=%q` $this (index .Labels "instance") (index .Labels "worker") }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $worker)
          }}: {{ printf "%.0f" .Value }}{{ end }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_limit{%[1]s}[150s]))` $worker)
          }} of {{ printf "%.0f" .Value }}{{ end }} leased{{ range query
            (printf `max(last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $worker)
          }}, {{ printf "%.0f" .Value }} pending{{ end }}{{ end }}.{{ $service := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" }} Stuck behind pool {{ .Labels.target }}{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` (printf `%s,pool=%q` $service (index .Labels `target`)))
          }}: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}{{ end }}.{{ else }} Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ end }}{{ else }} No diagnosis yet.{{ range query
            (printf `topk(1, sum by (holder, target) (last_over_time(stallwatch_pool_holder_leases{%[1]s}[150s])) > 0)` $this)
          }} Top holder: {{ .Labels.holder }}{{ with .Labels.target }}, calling {{ . }}{{ end }}.{{ end }}{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          Attempts to get a slot time out or are rejected.{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $this)
          }} Run `stallwatch why` on {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        cause: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ .Labels.cause }}{{ end }}
        role: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ if eq .Labels.cause "other_pool" "blocked_loop" }}behind{{ else }}root{{ end }}{{ else }}{{ if eq $labels.kind "threads" }}behind{{ else }}root{{ end }}{{ end }}
        dashboard_url: /d/stallwatch-pools?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}{{ with $labels.pool }}&var-pool={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchPoolRejecting.md
  - name: StallwatchPoolLeaking
    interval: 15s
    rules:
    - record: stallwatch:pool_leaked:sum
      expr: sum by (cluster, namespace, job, service_name, kind, pool) (stallwatch_pool_leaked > 0)
    - alert: StallwatchPoolLeaking
      expr: |-
        (max by (cluster, namespace, job, service_name, kind, pool) (stallwatch:pool_leaked:sum))
        or
        (
          max by (cluster, namespace, job, service_name, kind, pool) (max_over_time(stallwatch:pool_leaked:sum[5m]))
          and on (cluster, namespace, job, service_name, kind, pool)
          ALERTS{alertname="StallwatchPoolLeaking", severity="warning", alertstate="firing"}
        )
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ or $labels.service_name $labels.job }}: pool {{ $labels.pool }} ({{ $labels.kind }}) has leaked {{ printf "%.0f" $value }} slot(s){{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_leaked{%[1]s}[150s]))` $this)
          }}{{ $worker := printf `%s,instance=%q,worker=%q` $this (index .Labels "instance") (index .Labels "worker") }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_leased{%[1]s}[150s]))` $worker)
          }}: {{ printf "%.0f" .Value }}{{ end }}{{ range query
            (printf `max(last_over_time(stallwatch_pool_limit{%[1]s}[150s]))` $worker)
          }} of {{ printf "%.0f" .Value }}{{ end }} leased{{ range query
            (printf `max(last_over_time(stallwatch_pool_pending{%[1]s}[150s]))` $worker)
          }}, {{ printf "%.0f" .Value }} pending{{ end }}{{ end }}.{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause="leak"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause="leak"}[450s])))` $this)
          }} Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ else }}{{ range query
            (printf `topk(1, sum by (holder, target) (last_over_time(stallwatch_pool_holder_leases{%[1]s}[150s])) > 0)` $this)
          }} Top holder: {{ .Labels.holder }}{{ with .Labels.target }}, calling {{ . }}{{ end }}.{{ end }}{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          Slots are in use, but their owners are gone.{{ range query
            (printf `topk(1, last_over_time(stallwatch_pool_leaked{%[1]s}[150s]))` $this)
          }} Run `stallwatch why` on {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        role: symptom
        dashboard_url: /d/stallwatch-pools?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}{{ with $labels.pool }}&var-pool={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchPoolLeaking.md
  - name: StallwatchRequestsFailing
    interval: 15s
    rules:
    - record: stallwatch:requests_failing:share
      expr: |-
        (
          sum by (cluster, namespace, job, service_name) (
            (
              stallwatch_request_duration_seconds_count{status=~"5.."}
              unless last_over_time(stallwatch_request_duration_seconds_count{status=~"5.."}[5m] offset 2m)
              and on (cluster, namespace, job) stallwatch:worker:known offset 2m
            )
            or
            (increase(stallwatch_request_duration_seconds_count{status=~"5.."}[2m]))
          ) >= 10
        )
        /
        (
          sum by (cluster, namespace, job, service_name) (
            (
              stallwatch_request_duration_seconds_count
              unless last_over_time(stallwatch_request_duration_seconds_count[5m] offset 2m)
              and on (cluster, namespace, job) stallwatch:worker:known offset 2m
            )
            or
            (increase(stallwatch_request_duration_seconds_count[2m]))
          )
        )
        > 0.05
    - alert: StallwatchRequestsFailing
      expr: |-
        (max by (cluster, namespace, job, service_name) (stallwatch:requests_failing:share))
        or
        (
          max by (cluster, namespace, job, service_name) (max_over_time(stallwatch:requests_failing:share[5m]))
          and on (cluster, namespace, job, service_name)
          ALERTS{alertname="StallwatchRequestsFailing", severity="critical", alertstate="firing"}
        )
      for: 30s
      labels:
        severity: critical
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ or $labels.service_name $labels.job }}: {{ $value | humanizePercentage }} of requests fail.{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool",kind!~"bulkhead|tool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` $this)
          }} Stalled: {{ .Labels.pool }} ({{ .Labels.kind }}). Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ else }} No stall has been diagnosed.{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          Inbound requests are answered with 5xx.{{ range query
            (printf `topk(1, sum by (method, route, status) (increase(stallwatch_request_duration_seconds_count{%[1]s,status=~"5.."}[2m])) > 0)` $this)
          }} The most common is {{ .Labels.status }} on {{ .Labels.method }} {{ .Labels.route }}.{{ end }}
        cause: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool",kind!~"bulkhead|tool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` $this)
          }}{{ .Labels.cause }}{{ end }}
        role: symptom
        dashboard_url: /d/stallwatch-overview?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchRequestsFailing.md
  - name: StallwatchLoopBlocked
    interval: 15s
    rules:
    - record: stallwatch:loop_blocked:workers
      expr: |-
        count by (cluster, namespace, job, service_name) (
          (
            (stallwatch_loop_blocked_seconds_total - stallwatch_loop_blocked_seconds_total offset 1m > 36)
            / ignoring (kind, pool) group_left ()
            (timestamp(stallwatch_worker_up) - timestamp(stallwatch_worker_up offset 1m))
            > 0.6
          )
          or ignoring (kind, pool)
          (
            increase(stallwatch_loop_blocked_seconds_total[2m]) > 36
            and resets(stallwatch_loop_blocked_seconds_total[2m]) >= 2
          )
          or ignoring (kind, pool)
          (
            (sum without (cause, holder, target, site) (count_over_time(stallwatch_stall_info{kind="loop"}[3m])) >= 2)
            / ignoring (kind, pool) group_left ()
            (count_over_time(stallwatch_worker_up[3m]) and stallwatch_worker_up offset 2m)
            > 0.45
          )
        )
    - alert: StallwatchLoopBlocked
      expr: |-
        (max by (cluster, namespace, job, service_name) (stallwatch:loop_blocked:workers))
        or
        (max by (cluster, namespace, job, service_name) (max_over_time(stallwatch:loop_blocked:workers[5m])))
      labels:
        severity: critical
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ or $labels.service_name $labels.job }}: the event loop is blocked on {{ printf "%.0f" $value }} worker(s).{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,kind="loop"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,kind="loop"}[450s])))` $this)
          }} Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ else }} No diagnosis yet.{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          Code that does not yield holds up every request on the worker.{{ range query
            (printf `topk(1, increase(stallwatch_loop_blocked_seconds_total{%[1]s}[2m]))` $this)
          }} Run `stallwatch stacks` on {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        cause: blocked_loop
        role: root
        dashboard_url: /d/stallwatch-bulkheads?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchLoopBlocked.md
  - name: StallwatchSilent
    interval: 15s
    rules:
    - record: stallwatch:worker:known
      expr: |-
        (count by (cluster, namespace, job, instance, service_name, worker) (stallwatch_worker_up))
        or
        (
          (
            last_over_time(stallwatch:worker:known{worker!=""}[10m])
            or
            count by (cluster, namespace, job, instance, service_name, worker) (last_over_time(stallwatch_worker_up[10m]))
          )
          and on (cluster, namespace, job, instance)
          (up == 0)
        )
        or
        (
          count by (cluster, namespace, job, instance) (
            (up{job=~".*stallwatch.*"} == 0)
            unless on (cluster, namespace, job, instance)
            (
              last_over_time(stallwatch:worker:known{worker!=""}[10m])
              or
              count by (cluster, namespace, job, instance, service_name, worker) (last_over_time(stallwatch_worker_up[10m]))
            )
          )
        )
    - record: stallwatch:worker:silent
      expr: |-
        (
          (stallwatch:worker:known)
          and on (cluster, namespace, job, instance)
          (
            up == 0
            and max_over_time(up[2m]) == 0
            and up offset 2m == 0
          )
        )
        or
        (
          (stallwatch:worker:known)
          and on (cluster, namespace, job, instance, service_name, worker)
          (
            stallwatch_worker_up == 0
            and max_over_time(stallwatch_worker_up[2m]) == 0
            and stallwatch_worker_up offset 2m == 0
          )
        )
    - record: stallwatch:worker:silent_critical
      expr: |-
        count by (cluster, namespace, job, service_name) (stallwatch:worker:silent)
        >=
        (count by (cluster, namespace, job, service_name) (stallwatch:worker:known{worker!=""})
        or
        count by (cluster, namespace, job) (up{job=~".*stallwatch.*"})) / 2
    - alert: StallwatchSilent
      expr: |-
        (
          count by (cluster, namespace, job, service_name) (stallwatch:worker:silent)
          >=
          (count by (cluster, namespace, job, service_name) (stallwatch:worker:known{worker!=""})
          or
          count by (cluster, namespace, job) (up{job=~".*stallwatch.*"})) / 2
        )
        or
        (max_over_time(stallwatch:worker:silent_critical[5m]))
      labels:
        severity: critical
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ or $labels.service_name $labels.job }}: {{ range query
            (printf `count(stallwatch:worker:silent{%[1]s})` $this)
          }}{{ printf "%.0f" .Value }} worker(s) do not answer{{ else }}workers answer again{{ end }}.{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool",kind!~"bulkhead|tool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` $this)
          }} Stalled: {{ .Labels.pool }} ({{ .Labels.kind }}). Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          A frozen, dead or unreachable worker can raise no other alert.{{ range query
            (printf `topk(5, stallwatch:worker:silent{%[1]s})` $this)
          }} Silent: {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        role: symptom
        dashboard_url: /d/stallwatch-overview?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchSilent.md
    - alert: StallwatchSilent
      expr: |-
        (
          (max by (cluster, namespace, job, service_name) (stallwatch:worker:silent))
          or
          (
            max by (cluster, namespace, job, service_name) (max_over_time(stallwatch:worker:silent[5m]))
            and on (cluster, namespace, job, service_name)
            ALERTS{alertname="StallwatchSilent", severity="warning", alertstate="firing"}
          )
        )
        unless on (cluster, namespace, job, service_name)
        (ALERTS{alertname="StallwatchSilent", severity="critical"})
      labels:
        severity: warning
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ or $labels.service_name $labels.job }}: {{ range query
            (printf `count(stallwatch:worker:silent{%[1]s})` $this)
          }}{{ printf "%.0f" .Value }} worker(s) do not answer{{ else }}workers answer again{{ end }}.{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool",kind!~"bulkhead|tool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s,cause!="other_pool"})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s,cause!="other_pool"}[450s])))` $this)
          }} Stalled: {{ .Labels.pool }} ({{ .Labels.kind }}). Cause: {{ .Labels.cause }}{{ with .Labels.holder }}, held by {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ with .Labels.site }}, at {{ . }}{{ end }}.{{ end }}
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          A frozen, dead or unreachable worker can raise no other alert.{{ range query
            (printf `topk(5, stallwatch:worker:silent{%[1]s})` $this)
          }} Silent: {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        role: symptom
        dashboard_url: /d/stallwatch-overview?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchSilent.md
  - name: StallwatchBreakerOpen
    interval: 15s
    rules:
    - record: stallwatch:breaker_open:rejected
      expr: |-
        sum by (cluster, namespace, job, service_name, breaker) (
          (
            stallwatch_breaker_calls_total{outcome="rejected"}
            unless last_over_time(stallwatch_breaker_calls_total{outcome="rejected"}[5m] offset 2m)
            and on (cluster, namespace, job) stallwatch:worker:known offset 2m
          )
          or
          (increase(stallwatch_breaker_calls_total{outcome="rejected"}[2m]))
        ) > 0
        and on (cluster, namespace, job, service_name, breaker) stallwatch_breaker_state{state="open"} == 1
    - alert: StallwatchBreakerOpen
      expr: |-
        (max by (cluster, namespace, job, service_name, breaker) (stallwatch:breaker_open:rejected))
        or
        (
          max by (cluster, namespace, job, service_name, breaker) (max_over_time(stallwatch:breaker_open:rejected[5m]))
          and on (cluster, namespace, job, service_name, breaker)
          ALERTS{alertname="StallwatchBreakerOpen", severity="warning", alertstate="firing"}
        )
      labels:
        severity: warning
      annotations:
        summary: '{{ or $labels.service_name $labels.job }}: breaker {{ $labels.breaker }} is open and rejects calls.'
        description: It rejected about {{ printf "%.0f" $value }} call(s) in two minutes. Check the dependency.
        role: symptom
        dashboard_url: /d/stallwatch-bulkheads?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchBreakerOpen.md
  - name: StallwatchRetryStorm
    interval: 15s
    rules:
    - record: stallwatch:retry_storm:factor
      expr: |-
        (sum by (cluster, namespace, job, service_name, holder) (increase(stallwatch_retry_attempts_total[2m])) >= 20)
        /
        (sum by (cluster, namespace, job, service_name, holder) (increase(stallwatch_retry_calls_total[2m])) > 0)
        > 2
    - alert: StallwatchRetryStorm
      expr: |-
        (max by (cluster, namespace, job, service_name) (stallwatch:retry_storm:factor))
        or
        (
          max by (cluster, namespace, job, service_name) (max_over_time(stallwatch:retry_storm:factor[5m]))
          and on (cluster, namespace, job, service_name)
          ALERTS{alertname="StallwatchRetryStorm", severity="warning", alertstate="firing"}
        )
      for: 30s
      labels:
        severity: warning
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") -}}
          {{ or $labels.service_name $labels.job }}: retries make {{ printf "%.1f" $value }} attempts per call{{ range query
            (printf `topk(1, last_over_time(stallwatch:retry_storm:factor{%[1]s}[150s]))` $this)
          }}, from {{ .Labels.holder }}{{ end }}.
        description: Retries multiply the load on a dependency that is already failing.
        role: symptom
        dashboard_url: /d/stallwatch-bulkheads?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchRetryStorm.md
  - name: StallwatchCallHung
    interval: 15s
    rules:
    - record: stallwatch:call_hung:workers
      expr: count by (cluster, namespace, job, service_name, kind, pool) (stallwatch_stall_info{cause="hung_call"})
    - alert: StallwatchCallHung
      expr: |-
        (max by (cluster, namespace, job, service_name, kind, pool) (stallwatch:call_hung:workers))
        or
        (
          max by (cluster, namespace, job, service_name, kind, pool) (max_over_time(stallwatch:call_hung:workers[5m]))
          and on (cluster, namespace, job, service_name, kind, pool)
          ALERTS{alertname="StallwatchCallHung", severity="warning", alertstate="firing"}
        )
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          {{ or $labels.service_name $labels.job }}: a call to tool {{ $labels.pool }} hangs{{ range query
            (printf `topk(1, sum by (kind, pool, cause, holder, target, site) (stallwatch_stall_info{%[1]s})) or on () topk(1, sum by (kind, pool, cause, holder, target, site) (count_over_time(stallwatch_stall_info{%[1]s}[450s])))` $this)
          }}{{ with .Labels.site }} at {{ . }}{{ end }}{{ with .Labels.target }}, calling {{ . }}{{ end }}{{ end }}.
        description: |-
          {{ $this := printf `cluster=%q,namespace=%q,job=%q,service_name=%q,kind=%q,pool=%q` (index $labels "cluster") (index $labels "namespace") (index $labels "job") (index $labels "service_name") (index $labels "kind") (index $labels "pool") -}}
          It has been open far longer than usual and receives nothing.{{ range query
            (printf `topk(1, stallwatch_stall_info{%[1]s})` $this)
          }} Run `stallwatch stacks` on {{ with .Labels.instance }}{{ . }}{{ end }}{{ with .Labels.worker }} worker {{ . }}{{ end }}.{{ end }}
        cause: hung_call
        role: symptom
        dashboard_url: /d/stallwatch-tools?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchCallHung.md
  - name: StallwatchAdapterBroken
    interval: 15s
    rules:
    - record: stallwatch:adapter_broken:workers
      expr: count by (cluster, namespace, job, service_name, adapter) (stallwatch_adapter_up == 0)
    - alert: StallwatchAdapterBroken
      expr: |-
        (max by (cluster, namespace, job, service_name, adapter) (stallwatch:adapter_broken:workers))
        or
        (
          max by (cluster, namespace, job, service_name, adapter) (max_over_time(stallwatch:adapter_broken:workers[5m]))
          and on (cluster, namespace, job, service_name, adapter)
          ALERTS{alertname="StallwatchAdapterBroken", severity="warning", alertstate="firing"}
        )
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: '{{ or $labels.service_name $labels.job }}: stallwatch''s {{ $labels.adapter }} adapter has failed.'
        description: On {{ printf "%.0f" $value }} worker(s), a stall in that library would raise no pool alert. The service's log has the error.
        role: symptom
        dashboard_url: /d/stallwatch-overview?from=now-1h{{ with $labels.job }}&var-job={{ urlquery . }}{{ end }}{{ with $labels.service_name }}&var-service={{ urlquery . }}{{ end }}
        runbook_url: runbooks/StallwatchAdapterBroken.md

# Written by `stallwatch alerts`. To change it, change the config file and run that again.
templates:
- stallwatch.tmpl
route:
  receiver: stallwatch-ticket
  group_by:
  - cluster
  - namespace
  - job
  - service_name
  - alertname
  routes:
  - matchers:
    - alertname=~"Stallwatch.*"
    - severity="critical"
    receiver: stallwatch-page
    group_by:
    - cluster
    - namespace
    - job
    - service_name
    group_wait: 10s
    group_interval: 30s
    repeat_interval: 4h
  - matchers:
    - alertname=~"Stallwatch.*"
    receiver: stallwatch-ticket
    group_by:
    - cluster
    - namespace
    - job
    - service_name
    - alertname
    group_wait: 30s
    group_interval: 5m
    repeat_interval: 24h
inhibit_rules:
- source_matchers:
  - alertname=~"Stallwatch.*"
  - severity="critical"
  - pool!=""
  target_matchers:
  - alertname=~"Stallwatch.*"
  - severity="warning"
  equal:
  - cluster
  - namespace
  - job
  - service_name
  - kind
  - pool
receivers:
- name: stallwatch-page
  pagerduty_configs:
  - routing_key_file: /etc/alertmanager/secrets/pagerduty-routing-key
    send_resolved: true
    severity: critical
    description: '{{ template "stallwatch.title" . }}'
    source: '{{ or .GroupLabels.service_name .GroupLabels.job }}'
    details:
      firing: '{{ template "stallwatch.text" . }}'
      resolved: '{{ template "stallwatch.resolved" . }}'
    links: []
  slack_configs:
  - api_url_file: /etc/alertmanager/secrets/slack-webhook-url
    send_resolved: true
    title: '{{ template "stallwatch.slack.title" . }}'
    fallback: '{{ template "stallwatch.slack.title" . }}'
    text: '{{ template "stallwatch.slack.text" . }}'
    color: '{{ template "stallwatch.slack.color" . }}'
    mrkdwn_in:
    - pretext
- name: stallwatch-ticket
  slack_configs:
  - api_url_file: /etc/alertmanager/secrets/slack-webhook-url
    send_resolved: true
    title: '{{ template "stallwatch.slack.title" . }}'
    fallback: '{{ template "stallwatch.slack.title" . }}'
    text: '{{ template "stallwatch.slack.text" . }}'
    color: '{{ template "stallwatch.slack.color" . }}'
    mrkdwn_in:
    - pretext

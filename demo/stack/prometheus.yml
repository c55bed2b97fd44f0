global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [generated/alerts/stallwatch.rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: demo
    static_configs:
      - targets:
          - orchestrator:9465
          - signup:9465
          - payment:9465
          - inventory:9465
          - orders:9465
          - callbacks:9465

# All four incidents at once, with Grafana at http://127.0.0.1:3000. See docs/demo.md.
#
#   docker compose -f demo/compose.yaml up --build
#   curl -X PUT http://127.0.0.1:8100/faults/slow-tool      # DELETE ends the fault
#
# With DEMO_VERSION=fixed, the repaired services meet the same faults.
name: stallwatch-demo

x-demo: &demo
  build:
    context: ..
    dockerfile: demo/stack/Dockerfile
  init: true

x-service: &service
  <<: *demo
  entrypoint: stallwatch run -- uvicorn --host 0.0.0.0 --no-access-log --timeout-keep-alive 75
  depends_on:
    dependencies:
      condition: service_healthy

x-telemetry: &telemetry
  STALLWATCH_HOST: 0.0.0.0
  OTEL_EXPORTER_OTLP_ENDPOINT: http://tempo:4318

services:
  orchestrator:
    <<: *service
    command: stallwatch_demo.${DEMO_VERSION:-broken}.orchestrator:app
    environment:
      <<: *telemetry
      OTEL_SERVICE_NAME: orchestrator
      STATS_URL: http://stats:8100
      SEARCH_URL: http://search:8100
      LLM_URL: http://llm:8100

  signup:
    <<: *service
    command: stallwatch_demo.${DEMO_VERSION:-broken}.signup:app
    environment:
      <<: *telemetry
      OTEL_SERVICE_NAME: signup
      MAIL_URL: http://mail:8100

  payment:
    <<: *service
    command: stallwatch_demo.common.payment:app
    environment:
      <<: *telemetry
      OTEL_SERVICE_NAME: payment
      INVENTORY_URL: http://inventory:8000

  inventory:
    <<: *service
    command: stallwatch_demo.${DEMO_VERSION:-broken}.inventory:app
    environment:
      <<: *telemetry
      OTEL_SERVICE_NAME: inventory
      ORDERS_URL: http://orders:8000

  orders:
    <<: *service
    command: stallwatch_demo.${DEMO_VERSION:-broken}.orders:app
    environment:
      <<: *telemetry
      OTEL_SERVICE_NAME: orders
      DATABASE_URL: sqlite:////data/orders.db?timeout=900
    volumes: [orders:/data]

  callbacks:
    <<: *service
    command: stallwatch_demo.${DEMO_VERSION:-broken}.callbacks:app
    environment:
      <<: *telemetry
      OTEL_SERVICE_NAME: callbacks
      REDIS_URL: redis://ledger:6379
      WAREHOUSE_URL: http://warehouse:8100

  dependencies:
    <<: *demo
    command: >
      python -m stallwatch_demo.dependencies --host 0.0.0.0 --port 8100
      --database /data/orders.db --redis 6379 redis:6379
    networks:
      default:
        aliases: [stats, search, llm, mail, warehouse, ledger]
    ports: ["127.0.0.1:8100:8100"]
    volumes: [orders:/data]
    depends_on: [redis]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8100))"]
      start_period: 30s
      interval: 5s

  load:
    <<: *demo
    command: >
      python -m stallwatch_demo.load
      --to slow-tool http://orchestrator:8000
      --to tiny-pool http://signup:8000
      --to retry-storm http://payment:8000
      --to noisy-neighbour http://callbacks:8000
    depends_on: [orchestrator, signup, payment, inventory, orders, callbacks]

  pager:
    <<: *demo
    command: python -m stallwatch_demo.pager --host 0.0.0.0 --port 8200

  # The committed Alertmanager config calls PagerDuty and Slack. This one calls `pager`.
  generate:
    <<: *demo
    command: stallwatch alerts --config /etc/stallwatch.yml --out /data/alerts
    volumes:
      - ./stack/stallwatch.yml:/etc/stallwatch.yml:ro
      - generated:/data

  redis:
    image: redis:7.4.5-alpine
    command: [redis-server, --save, ""]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --enable-feature=exemplar-storage
      - --web.external-url=http://127.0.0.1:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./stack/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - generated:/etc/prometheus/generated:ro
    depends_on: &after-generate
      generate:
        condition: service_completed_successfully

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/generated/alerts/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://127.0.0.1:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes: [generated:/generated:ro]
    depends_on: *after-generate

  tempo:
    image: grafana/tempo:2.8.1
    command: -config.file=/etc/tempo.yml
    volumes: [./stack/tempo.yml:/etc/tempo.yml:ro]

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/stallwatch/stallwatch-overview.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./stack/datasources.yml:/etc/grafana/provisioning/datasources/demo.yml:ro
      - ../dashboards/json/provisioning:/etc/grafana/provisioning/dashboards:ro
      - ../dashboards/json:/var/lib/grafana/dashboards/stallwatch:ro

volumes:
  orders:
  generated:

# The rules and routes are the defaults. Only the addresses belong to this stack.
grafana_url: http://127.0.0.1:3000
receivers:
  webhook:
    url: http://pager:8200/

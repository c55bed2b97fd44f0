# Written by `stallwatch alerts`. To change it, change the config file and run that again.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stallwatch
  labels:
    app.kubernetes.io/name: stallwatch
spec:
  namespaceSelector:
    any: true
  selector: {}
  podMetricsEndpoints:
  - port: stallwatch
    path: /metrics
    interval: 15s

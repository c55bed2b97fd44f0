"""Objects for the Prometheus Operator."""

from typing import Any

from stallwatch_alerts.config import Config


def prometheus_rule(config: Config, groups: list[dict[str, Any]]) -> dict[str, Any]:
    return _object(config, "PrometheusRule", {"groups": groups})


def pod_monitor(config: Config) -> dict[str, Any]:
    """Scrapes every pod that has a container port of the configured name."""
    settings = config.kubernetes
    spec = {
        "namespaceSelector": {"any": True},
        "selector": {"matchLabels": settings.pod_labels} if settings.pod_labels else {},
        "podMetricsEndpoints": [{"port": settings.port, "path": "/metrics", "interval": "15s"}],
    }
    return _object(config, "PodMonitor", spec)


def _object(config: Config, kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    settings = config.kubernetes
    metadata = {
        "name": "stallwatch",
        **({"namespace": settings.namespace} if settings.namespace else {}),
        "labels": {"app.kubernetes.io/name": "stallwatch", **settings.labels},
    }
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }

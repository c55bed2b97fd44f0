"""Prometheus rules, Alertmanager config and runbooks for stallwatch."""

from stallwatch_alerts.bundle import files

__all__ = ["files"]

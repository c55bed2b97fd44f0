"""Stages an incident, watches it from outside, and reports what happened."""

"""Metrics and controls. Only this package holds the spans that a budget hides."""

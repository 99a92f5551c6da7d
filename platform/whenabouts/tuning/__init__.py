"""Campaigns: search spaces, trials on Ray Tune and Optuna, their folder, MLflow runs and report.

Import `campaign`, `scheduler` and `trial` inside `cluster.start.connected`, since they import Ray.
"""

"""MLflow's system metrics, of the machine that drives a run."""

import os

from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

SAMPLE_SECONDS = 5


class SystemMetrics:
    def __init__(self, run_id: str, uri: str) -> None:
        is_on = os.environ.get("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", "true").lower() not in ("false", "0")
        self._monitor = None
        if is_on:
            self._monitor = SystemMetricsMonitor(run_id, SAMPLE_SECONDS, resume_logging=True, tracking_uri=uri)
            self._monitor.start()

    def stop(self) -> None:
        """It takes a last sample, which for a short run is the only one."""
        if monitor := self._monitor:
            self._monitor = None
            monitor.finish()
            monitor.collect_metrics()
            monitor.publish_metrics(monitor.aggregate_metrics())
            monitor.mlflow_logger.flush()

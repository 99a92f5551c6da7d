"""Builds a Ray Train trainer that starts none of the actors that a run does not use.

Each such actor is a Python process that takes seconds to start, and Ray Train has no switch for them. Where a later
Ray has renamed a part that is left out here, the part starts again and costs only time.
"""

from typing import Any

from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

FOR_RAY_DATA = "DatasetsCallback"
FOR_LASTING_CLUSTERS = "PlacementGroupCleanerCallback"  # It frees the resources of a driver that has died.
AUTOSCALER_REQUESTS = ("after_controller_start", "_maybe_send_resource_request")


def trainer_class(*, needs_process_group: bool, has_ray_to_itself: bool) -> Any:
    """Returns the class of trainer. Without a process group, Ray's controller starts without PyTorch."""
    base: Any = DataParallelTrainer
    if needs_process_group:
        from ray.train.torch import TorchTrainer

        base = TorchTrainer
    unused = {FOR_RAY_DATA, FOR_LASTING_CLUSTERS} if has_ray_to_itself else {FOR_RAY_DATA}

    class Trainer(base):  # type: ignore[misc]
        def _initialize_and_run_controller(self, **parts: Any) -> Any:
            parts["callbacks"] = [each for each in parts["callbacks"] if type(each).__name__ not in unused]
            policy = parts["scaling_policy"]
            if has_ray_to_itself and all(hasattr(policy, name) for name in AUTOSCALER_REQUESTS):
                vars(policy).update(dict.fromkeys(AUTOSCALER_REQUESTS, lambda *_, **__: None))
            return super()._initialize_and_run_controller(**parts)

    return Trainer

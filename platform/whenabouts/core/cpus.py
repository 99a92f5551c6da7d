"""The cores that this process may use."""

import joblib


def local_cpus() -> int:
    """Within its affinity, and its container's limit."""
    return int(joblib.cpu_count())


def limit_threads() -> None:
    """PyTorch starts a thread for each of the machine's cores, whatever a container allows."""
    import torch

    if (most := local_cpus()) < torch.get_num_threads():
        torch.set_num_threads(most)

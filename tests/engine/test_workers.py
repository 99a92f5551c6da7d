import torch

from replicas import gradients, worker
from whenabouts.cluster.start import PRIVATE


def test_one_worker_and_two_give_the_same_gradients(data, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", PRIVATE["GLOO_SOCKET_IFNAME"])
    alone = gradients(data)

    torch.multiprocessing.start_processes(worker, (data, tmp_path), nprocs=2, start_method="spawn")

    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone, atol=2e-5, rtol=1e-3)

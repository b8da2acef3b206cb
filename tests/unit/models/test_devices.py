import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from dissensus.errors import UserError
from dissensus.models import devices
from dissensus.models.devices import acquire_lease, has_bf16, lease_device
from dissensus.models.gpu_support import select_device

HOLD_LEASE_SCRIPT = """
import time
from dissensus.models.devices import acquire_lease
with acquire_lease([["first"], ["second"]]) as index:
    print(index, flush=True)
    time.sleep(60)
"""


class WouldBlockError(Exception):
    pass


@pytest.fixture(autouse=True)
def nonblocking_leases(monkeypatch):
    def raise_instead_of_sleeping(_):
        raise WouldBlockError

    monkeypatch.setattr(devices, "time", SimpleNamespace(sleep=raise_instead_of_sleeping))
    thread_count = torch.get_num_threads()
    yield
    torch.set_num_threads(thread_count)


def mock_gpus(monkeypatch, *uuids):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(uuids))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(uuids))
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda i: SimpleNamespace(uuid=uuids[i])
    )
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)


def mock_capabilities(monkeypatch, architectures, *capabilities):
    mock_gpus(monkeypatch, *map(str, range(len(capabilities))))
    monkeypatch.setattr(torch.cuda, "get_arch_list", architectures.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Model X")


def mock_failing_driver(monkeypatch, message):
    """`torch.cuda.init` raises the messages of c10/cuda/CUDAFunctions.cpp."""

    def raise_error():
        raise RuntimeError(message)

    mock_gpus(monkeypatch)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    monkeypatch.setattr(torch.cuda, "init", raise_error)


def test_killed_process_releases_its_lease():
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_LEASE_SCRIPT], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "0\n"
            with acquire_lease([["first"], ["second"]]) as index:
                assert index == 1
        finally:
            process.kill()
    with acquire_lease([["first"], ["second"]]) as index:
        assert index == 0


def test_third_lease_on_two_gpus_blocks(monkeypatch):
    mock_gpus(monkeypatch, "a", "b")
    with lease_device("auto", 1) as first, lease_device("auto", 1) as second:
        assert (str(first), str(second)) == ("cuda:0", "cuda:1")
        with pytest.raises(WouldBlockError), lease_device("auto", 1):
            pass


def test_gpu_is_locked_by_uuid_and_not_by_index(monkeypatch):
    mock_gpus(monkeypatch, "b")
    with lease_device("auto", 1):
        mock_gpus(monkeypatch, "b", "a")
        with lease_device("auto", 1) as device:
            assert device.index == 1


def test_cpu_leases_never_exceed_the_core_count(monkeypatch):
    monkeypatch.setattr(devices, "_list_usable_cores", lambda: [0, 1])
    with lease_device("cpu", 4):
        assert torch.get_num_threads() == 2
        with pytest.raises(WouldBlockError), lease_device("cpu", 1):
            pass


def test_gpu_out_of_memory_error_suggests_lower_max_length(monkeypatch):
    mock_gpus(monkeypatch, "a")
    with pytest.raises(UserError, match="lower `max_length`"), lease_device("auto", 1):
        raise torch.OutOfMemoryError


def test_cuda_without_a_gpu_is_rejected(monkeypatch):
    mock_gpus(monkeypatch)
    with pytest.raises(UserError, match="sees no GPU"), lease_device("cuda", 1):
        pass


def test_old_driver_is_named_with_its_remedy(monkeypatch, caplog):
    mock_failing_driver(
        monkeypatch, "The NVIDIA driver on your system is too old (found version 12040)."
    )
    expected = "driver supports CUDA 12.4, and is too old .* CUDA 13.2. Update the driver"
    with pytest.raises(UserError, match=expected):
        select_device("cuda")
    assert select_device("auto").type == "cpu"
    assert re.search(f"Running on the CPU.*{expected}", caplog.text)


@pytest.mark.parametrize(("gpu_count", "has_warning"), [(0, False), (1, True)])
def test_failing_cuda_is_reported_only_if_there_is_a_gpu(
    monkeypatch, caplog, gpu_count, has_warning
):
    mock_failing_driver(monkeypatch, "CUDA driver initialization failed.")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    assert select_device("auto").type == "cpu"
    assert ("initialization failed" in caplog.text) is has_warning


@pytest.mark.parametrize(
    ("architectures", "capability", "expected"),
    [
        ("sm_75 sm_86 sm_120", (8, 9), "cuda"),
        ("sm_75 sm_86 sm_120", (12, 0), "cuda"),
        ("sm_75 sm_86 sm_120", (7, 0), "cpu"),
        ("sm_75 sm_86", (9, 0), "cpu"),
        ("sm_75 compute_86", (9, 0), "cuda"),
        ("gfx90a gfx942", (9, 4), "cuda"),
    ],
)
def test_gpu_needs_compatible_kernels(monkeypatch, architectures, capability, expected):
    mock_capabilities(monkeypatch, architectures, capability)
    assert select_device("auto").type == expected


def test_gpu_without_kernels_is_never_leased(monkeypatch, caplog):
    mock_capabilities(monkeypatch, "sm_75 sm_86", (6, 1), (8, 6))
    with lease_device("cuda", 1) as device:
        assert device.index == 1
    assert re.search("Model X has the compute capability 6.1.*only for 7.5, 8.6", caplog.text)


@pytest.mark.parametrize(("feature", "expected"), [("avx2", False), ("avx512_bf16", True)])
def test_bf16_support_follows_cpu_capabilities(monkeypatch, feature, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    assert has_bf16(torch.device("cpu")) is expected

"""Which of a machine's GPUs the installed PyTorch can use, and why it cannot use the others."""

import logging
import os
import re

import torch

from dissensus.config import DeviceChoice
from dissensus.errors import UserError

log = logging.getLogger(__name__)

INSTALL_URL = "https://pytorch.org/get-started/locally/"


def list_usable_gpus(choice: DeviceChoice) -> list[int]:
    """Return the usable GPUs' indices. An unusable GPU is a warning, or an error if none is left.

    With `choice` auto it is never an error, and the work falls to the CPU.
    """
    if choice == "cpu":
        return []
    if torch.cuda.is_available():
        problems = list(map(_find_kernel_problem, range(torch.cuda.device_count())))
        indices = [index for index, problem in enumerate(problems) if not problem]
        cause = " ".join(dict.fromkeys(filter(None, problems)))
    else:
        indices, cause = [], _find_driver_problem()
    if choice == "cuda" and not indices:
        cause = cause or "Check the driver and CUDA_VISIBLE_DEVICES, or set `device` to auto."
        raise UserError(f"`device` is cuda, but PyTorch sees no GPU that it can use. {cause}")
    if cause and indices:
        log.warning("A GPU is left unused. %s", cause)
    elif cause:
        log.warning("Running on the CPU. %s Set `device` to cpu to hide this warning.", cause)
    return indices


def select_device(choice: DeviceChoice) -> torch.device:
    """Return the first usable GPU, or else the CPU, without a lease."""
    indices = list_usable_gpus(choice)
    return torch.device("cuda", indices[0]) if indices else torch.device("cpu")


def _find_driver_problem() -> str:
    """Return why CUDA cannot start although there is a driver, or '' if there is no GPU to use."""
    if not torch.version.cuda or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    try:
        # `is_available` gives the cause only as a warning, and only on its first call.
        torch.cuda.init()
    except RuntimeError as error:
        build = f"PyTorch {torch.__version__}, which is built for CUDA {torch.version.cuda}"
        if match := re.search(r"too old \(found version (\d+)\)", str(error)):
            major, remainder = divmod(int(match[1]), 1000)
            return (
                f"The NVIDIA driver supports CUDA {major}.{remainder // 10}, and is too old for "
                f"{build}. Update the driver, or install a build for CUDA {major}: {INSTALL_URL}."
            )
        if torch.cuda.device_count():  # from NVML, which works without CUDA
            return f"{build}, cannot start it: {str(error).splitlines()[0]} Check `nvidia-smi`."
    return ""


def _find_kernel_problem(index: int) -> str:
    """Return a message if PyTorch has no code that the GPU can run, and otherwise ''."""
    # sm_86 is machine code for 8.6 to 8.9. compute_86 is PTX, which any later GPU compiles.
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not targets:  # a build for ROCm
        return ""
    major, minor = torch.cuda.get_device_capability(index)
    for kind, code_major, code_minor in targets:
        is_new_enough = (major, minor) >= (int(code_major), int(code_minor))
        if is_new_enough and (kind == "compute" or major == int(code_major)):
            return ""
    capabilities = ", ".join(dict.fromkeys(f"{target[1]}.{target[2]}" for target in targets))
    return (
        f"The GPU {torch.cuda.get_device_name(index)} has the compute capability {major}.{minor}, "
        f"and PyTorch {torch.__version__} has kernels only for {capabilities}. Install a build "
        f"that supports it (below 7.5, the one for CUDA 12.6): {INSTALL_URL}."
    )

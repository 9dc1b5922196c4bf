"""Where the training commands compute."""

import torch

from absa_nn.models.base import pick_device


def use_device(name: str) -> torch.device:
    # The steps are too small to share out, and waiting threads spin, which ruins a busy machine.
    torch.set_num_threads(1)
    return pick_device(name)


def fastest_type(device: torch.device) -> torch.dtype:
    """bfloat16 multiplies four times as fast on a CPU that has it, and far slower on one that has not."""
    has_it = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if has_it else torch.float32

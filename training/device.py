"""Where the training commands compute."""

import torch

from absa_nn.models.base import pick_device


def use_device(name: str) -> torch.device:
    # The steps are too small to share out, and waiting threads spin, which ruins a busy machine.
    torch.set_num_threads(1)
    return pick_device(name)

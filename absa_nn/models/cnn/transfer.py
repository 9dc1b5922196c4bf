"""Moves a batch's arrays to the device and back, with one transfer each way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from absa_nn.models.cnn.network import BrandOutput, ModelOutput

HostArray = NDArray[Any]


def upload(arrays: Sequence[HostArray], device: torch.device) -> list[Tensor]:
    sizes = [array.size for array in arrays]
    buffer = _host_buffer(sum(sizes), torch.int64, device)
    np.concatenate([array.ravel() for array in arrays], out=buffer.numpy())
    parts = buffer.to(device, non_blocking=True).split_with_sizes(sizes)
    return [
        part if array.ndim == 1 else part.view(array.shape) for part, array in zip(parts, arrays, strict=True)
    ]


def download(output: ModelOutput[Tensor]) -> ModelOutput[HostArray]:
    """The tensors travel as float64, which holds any index exactly."""
    own = [tensor for tensor in output if isinstance(tensor, Tensor)]
    tensors = [*own, *(output.brand or ())]
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    buffer, arrays = _host_buffer(flat.numel(), flat.dtype, flat.device).copy_(flat).numpy(), []
    for tensor in tensors:
        part, buffer = buffer[: tensor.numel()].reshape(tensor.shape), buffer[tensor.numel() :]
        arrays.append(part if tensor.is_floating_point() else part.astype(np.int64))
    brand = BrandOutput(*arrays[len(own) :]) if output.brand else None
    return ModelOutput._make([*arrays[: len(own)], *[None] * (output.all_presence is None), brand])


def _host_buffer(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Pinned for a GPU. torch keeps such buffers, and reuses one only once its transfer is over."""
    return torch.empty(size, dtype=dtype, device="cpu", pin_memory=device.type == "cuda")

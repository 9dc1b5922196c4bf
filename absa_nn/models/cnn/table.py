"""The folded table for serving, and the file of it that the processes on a machine share."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import platformdirs
import torch
import xxhash
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from absa_nn.models.cnn.folder import CnnFolder
from absa_nn.models.cnn.kernels import ByteRows
from absa_nn.models.cnn.loops import TAPS
from absa_nn.models.cnn.network import Table
from absa_nn.simd import LANES

log = logging.getLogger(__name__)

FOLDED_AT_ONCE = 512  # tokens: their float32 rows stay in the CPU's cache
LAYOUT_VERSION = 1  # of the files, which are only a cache
KEPT_FILES = 4
LONGEST_WAIT_S = 20


@torch.no_grad()
def folded(folder: CnnFolder, device: torch.device) -> Table:
    """In bytes on a CPU, and else in halves. Folded piece by piece, so that it never exists in float32."""
    window = folder.network.sizes.window
    fold = cast(Callable[[Tensor], tuple[Tensor, ...]], folder.network.fold)
    shapes = [(len(folder.embeddings) * window, rows.shape[1]) for rows in fold(folder.embeddings[:1])]
    if _is_in_bytes(folder, device):
        table = Table._make(ByteRows.empty(*shape) for shape in shapes)
    else:
        table = Table._make(torch.empty(shape, dtype=torch.float16, device=device) for shape in shapes)
    for number, embeddings in enumerate(folder.embeddings.split(FOLDED_AT_ONCE)):
        at = slice(number * FOLDED_AT_ONCE * window, (number + 1) * FOLDED_AT_ONCE * window)
        for whole, rows in zip(table, fold(embeddings), strict=True):
            whole[at] = rows
    return table


def shared(folder: CnnFolder, device: torch.device) -> Table:
    """The same, mapped from a file in the user's cache. The first process to need that writes it."""
    if not _is_in_bytes(folder, device):
        return folded(folder, device)
    digest = xxhash.xxh3_128(f"{LAYOUT_VERSION} {folder.network.sizes}".encode())
    for weights in (folder.embeddings, *folder.network.convolution.parameters()):
        digest.update(weights.detach().numpy().data)
    path = platformdirs.user_cache_path("absa") / "tables" / f"{digest.hexdigest()}.safetensors"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent.with_suffix(".lock"), LONGEST_WAIT_S):  # workers often start together
            with suppress(FileNotFoundError, SafetensorError):
                return _read(path)
            _write(folded(folder, device), path)
            return _read(path)
    except (OSError, SafetensorError) as error:
        log.info("The model's table is not shared, since %s cannot be written: %s", path.parent, error)
        return folded(folder, device)


def _is_in_bytes(folder: CnnFolder, device: torch.device) -> bool:
    """Whether the compiled loops take this network."""
    sizes = folder.network.sizes
    are_whole_vectors = not sizes.cues or 4 * sizes.cues % LANES == sizes.features % LANES == 0
    return device.type == "cpu" and sizes.window == TAPS and are_whole_vectors


def _read(path: Path) -> Table:
    os.utime(path)
    held = load_file(path)
    return Table._make(ByteRows(held[f"{name}.values"], held[f"{name}.scales"]) for name in Table._fields)


def _write(table: Table, path: Path) -> None:
    """Whole or not at all, even if the power fails. The files used longest ago make room."""
    for old in sorted(path.parent.iterdir(), key=os.path.getmtime, reverse=True)[KEPT_FILES - 1 :]:
        old.unlink(missing_ok=True)
    parts = cast(dict[str, ByteRows], table._asdict()).items()
    draft = path.with_suffix(".draft")
    try:
        save_file({f"{name}.{k}": v for name, rows in parts for k, v in rows._asdict().items()}, draft)
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

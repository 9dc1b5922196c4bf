"""The bar of each of a replay's stages, shown on a terminal only."""

from typing import Never

from tqdm import tqdm


def progress(stage: str, total: int) -> "tqdm[Never]":
    return tqdm(desc=stage, total=total, unit=" posts", unit_scale=True, leave=False, disable=None)

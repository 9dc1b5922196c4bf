"""A model made ready to serve."""

import copy
import math

import torch

from absa_nn.errors import AbsaError
from absa_nn.folder import Domain, ModelFolder, aspect_rows
from absa_nn.network import Encoded, Packed


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise AbsaError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise AbsaError(f"the device is set to {name!r}, but there is no such GPU")
    return torch.device(name)


class Served:
    """What every architecture tells of itself."""

    def __init__(self, name: str, digest: str, domains: dict[str, Domain], device: torch.device) -> None:
        self.name = f"{name}@{digest}"
        self.domains = domains
        self.device = device

    def check_domain(self, domain: str) -> None:
        if domain not in self.domains:
            raise AbsaError(f"unknown domain {domain[:80]!r}: this model has {', '.join(self.domains)}")


class Model(Served):
    """The default architecture, on its device, with its convolution folded."""

    def __init__(self, folder: ModelFolder, device: torch.device) -> None:
        super().__init__(folder.name, folder.digest, folder.domains, device)
        self.rows = aspect_rows(folder.domains)
        self.tokenizer = folder.tokenizer
        # The order in which a matrix product sums depends on the batch's size. In float32 that shows, now and
        # then, in a label or a rounded confidence; in float64 it does not. The work on each token, which is
        # most of the work, stays in float32: it is look-ups, sums in a fixed order, and maxima.
        self.network = copy.deepcopy(folder.network).to(device, torch.float64).eval().requires_grad_(False)
        self._table = self.network.fold(folder.embeddings.to(device))

    def least_logit(self, domain: str) -> float:
        threshold = self.domains[domain].threshold
        return math.log(threshold / (1 - threshold))

    def encode(self, batch: Packed) -> Encoded:
        return self.network.encode(self._table, batch)

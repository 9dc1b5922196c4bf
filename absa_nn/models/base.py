"""What every architecture implements."""

import torch

from absa_nn.errors import AbsaError
from absa_nn.models.folder import Domain


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise AbsaError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise AbsaError(f"the device is set to {name!r}, but there is no such GPU")
    return torch.device(name)


class Model:
    """What every architecture tells of itself."""

    def __init__(self, name: str, digest: str, domains: dict[str, Domain], device: torch.device) -> None:
        self.name = f"{name}@{digest}"
        self.domains = domains
        self.device = device

    def check_domain(self, domain: str) -> None:
        if domain not in self.domains:
            raise AbsaError(f"unknown domain {domain[:80]!r}: this model has {', '.join(self.domains)}")

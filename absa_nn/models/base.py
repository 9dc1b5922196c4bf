"""What every architecture implements. Serving and scoring both call `Model.predict`."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch

from absa_nn.columns import Findings, Posts
from absa_nn.errors import AbsaError, first_line
from absa_nn.models.folder import Domain
from absa_nn.models.gold import GoldInputs, GoldOutputs
from absa_nn.models.languages import Languages
from absa_nn.results import Mention

log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    findings: Findings  # what users get
    gold: GoldOutputs | None = None  # only where gold inputs were given


class Model(ABC):
    """A model on its device, ready to predict."""

    has_general_aspects = False  # whether its GENERAL domain has the aspects that fit any brand
    languages = Languages()  # all, unless it was loaded from a folder that says otherwise
    batch_bytes = math.inf  # the text that makes a few seconds' work at most, if a batch could hold more

    def __init__(self, name: str, digest: str, domains: dict[str, Domain], device: torch.device) -> None:
        self.name = f"{name}@{digest}"
        self.domains = domains
        self.device = device

    @abstractmethod
    def predict(self, posts: Posts, domain: str, gold: GoldInputs | None = None) -> Prediction:
        """Analyse one batch."""

    def predict_batches(self, batches: Iterable[Posts], domain: str) -> Iterator[Findings]:
        return (self.predict(posts, domain).findings for posts in batches)

    def check(self) -> None:
        """Run each of its networks on a plain post."""
        text, mentions = "Goooood food at Acme, rude staff at Zenith. #neveragain", ("Acme", "Zenith")
        named = [Mention(name, text.index(name), text.index(name) + len(name)) for name in mentions]
        self.predict(Posts.of([text], None, [named], None), next(iter(self.domains)))

    def check_domain(self, domain: str) -> None:
        if domain not in self.domains:
            raise AbsaError(f"unknown domain {domain[:80]!r}: this model has {', '.join(self.domains)}")


def pick_device(name: str) -> torch.device:
    """A GPU must run a kernel. If it cannot, `auto` takes the CPU with a warning, and `cuda` is an error."""
    if name == "auto":
        try:
            return pick_device("cuda" if torch.cuda.device_count() else "cpu")
        except AbsaError as error:
            log.warning("Using the CPU, since %s", error)
            return torch.device("cpu")
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise AbsaError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if kind == "cuda":
        if int(number or 0) >= torch.cuda.device_count():
            raise AbsaError(f"the device is set to {name!r}, but there is no such GPU")
        try:  # one of torch's own kernels, and one of cuBLAS's
            ones = torch.ones(8, 8, dtype=torch.float16, device=name)
            (ones @ ones).sum().item()
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            advice = f"Check that it and its driver are new enough for CUDA {torch.version.cuda}"
            raise AbsaError(f"the GPU {name!r} cannot run torch: {first_line(error)}. {advice}") from error
    return torch.device(name)


def fastest_type(device: torch.device) -> torch.dtype:
    """bfloat16 multiplies four times as fast on a CPU that has it, and far slower on one that has not."""
    has_it = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if has_it else torch.float32

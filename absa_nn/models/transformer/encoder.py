"""A pretrained transformer in place of the CNN's tokens and embeddings. Only its adapters are ours.

Shapes: T tokens, laid out in R rows of width W; E is the transformer's width.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from absa_nn.models.base import fastest_type
from absa_nn.models.cnn.network import Packed
from absa_nn.models.transformer.rows import pack_rows
from absa_nn.ragged import bounds
from absa_nn.text.normalise import ENTITY, URL
from absa_nn.text.tokenise import Tokenizer, Tokens
from absa_nn.text.words import Words

ADAPTER_SCALE = 2.0
LONGEST_WORD = 500  # a whole sentence of Thai is one word


@dataclass(frozen=True)
class Base:
    """A model with XLM-R's tokens, and how much of it is used."""

    name: str  # on huggingface.co, or a folder
    revision: str
    layers: int  # the lowest; the rest are dropped
    adapted: int  # the highest of those
    rank: int


class BaseTokenizer(Tokenizer):
    """The transformer's tokens for the CNN's words, with names and handles hidden just the same."""

    def __init__(self, base: Base) -> None:
        self._pretrained = AutoTokenizer.from_pretrained(base.name, revision=base.revision).backend_tokenizer

    def encode(self, words: Words) -> Tokens:
        is_spaced = words.starts > np.concatenate([[0], words.ends[:-1]])
        spelled = list(map(_spelled, words, is_spaced.tolist()))
        found = self._pretrained.encode("".join(spelled), add_special_tokens=False)
        ends = np.array([end for _, end in found.offsets], np.int64)
        # One token can hold several Chinese characters, and then it counts as the last one's.
        return Tokens(
            np.array(found.ids, np.int64), np.searchsorted(ends, bounds(map(len, spelled)), "right")
        )


def _spelled(word: str, is_spaced: bool) -> str:
    if word in (ENTITY, URL) or (word[0] == "@" and len(word) > 1):
        return " <mask>" if word == ENTITY else " http" if word == URL else " @user"
    return " " * is_spaced + word[:LONGEST_WORD].encode(errors="replace").decode()


class Adapted(nn.Module):
    """A frozen linear layer, plus a product of two thin matrices (LoRA: Hu et al. 2021)."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(frozen.in_features, rank) / (3 * frozen.in_features) ** 0.5)
        self.up = nn.Parameter(torch.zeros(rank, frozen.out_features))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        thin, up = rows @ self.down.to(rows.dtype), self.up.to(rows.dtype)
        outputs: Tensor = self.frozen(rows).addmm_(thin, up, alpha=ADAPTER_SCALE)
        return outputs.view(*inputs.shape[:-1], -1)

    @torch.no_grad()
    def merged(self) -> nn.Linear:
        self.frozen.weight += ADAPTER_SCALE * (self.down @ self.up).T
        return self.frozen


class Encoder(nn.Module):
    def __init__(self, base: Base, device: torch.device) -> None:
        super().__init__()
        self.base = base
        # In training it sees a text once or twice, so it needs no dropout, which is slow on a CPU.
        self.transformer = AutoModel.from_pretrained(
            base.name, revision=base.revision, dtype=fastest_type(device), add_pooling_layer=False,
            attn_implementation="eager", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0,
        ).requires_grad_(False)  # fmt: skip
        layers = self.transformer.encoder.layer = self.transformer.encoder.layer[: base.layers]
        for layer in layers[-base.adapted :]:
            for name, module in list(layer.named_modules()):
                if isinstance(module, nn.Linear):
                    layer.set_submodule(name, Adapted(module, base.rank))
        self.to(device)

    def adapters(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.transformer.named_parameters() if weight.requires_grad}

    def merge(self, adapters: dict[str, Tensor]) -> None:
        """Load trained adapters into the layers that they adapt, so that they cost nothing to run."""
        if adapters.keys() != self.adapters().keys():
            raise ValueError(f"its adapters do not fit {self.base.name}")
        self.transformer.load_state_dict(adapters, strict=False)
        for name, module in list(self.transformer.named_modules()):
            if isinstance(module, Adapted):
                self.transformer.set_submodule(name, module.merged())

    def forward(self, packed: Packed) -> tuple[Tensor, Packed]:
        """An embedding for each token, after one for padding, and the batch renumbered to match."""
        device = packed.ids.device
        ids, positions, chunks, cells = (torch.from_numpy(part).to(device) for part in pack_rows(packed))
        apart = chunks[:, None, :, None] != chunks[:, None, None, :]  # (R, 1, W, W)
        mask = apart.to(self.transformer.dtype) * -1e4
        states = self.transformer(ids, attention_mask=mask, position_ids=positions).last_hidden_state
        embeddings = states.flatten(0, 1)[cells].float()  # (T, E)
        padded = functional.pad(embeddings, (0, 0, 1, -(len(cells) + 1) % 128))  # few shapes, few kernels
        return padded, packed._replace(ids=torch.arange(1, len(cells) + 1, device=device))

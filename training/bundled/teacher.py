"""The teacher: the CNN's own heads, over a fine-tuned multilingual transformer in place of the embeddings.

Shapes: T tokens, laid out in R rows of width W; E is the transformer's width.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from absa_nn.models.base import Model
from absa_nn.models.cnn.model import Cnn
from absa_nn.models.cnn.network import Network, Packed, Sizes, Table
from absa_nn.models.folder import Domain
from absa_nn.ragged import bounds
from absa_nn.text.characters import Kind, kind_of
from absa_nn.text.normalise import ENTITY, LONGEST_WORD, URL
from absa_nn.text.tokenise import Tokenizer, Tokens
from training.bundled.chunks import pack_rows
from training.bundled.corpora import Mix
from training.device import fastest_type
from training.trainable import TrainableModel
from training.trainer import CHECKPOINT, Schedule, domains_of, fit

TRANSFORMER = "FacebookAI/xlm-roberta-base"
LAYERS, FROZEN_LAYERS = 10, 4  # of its 12: this trains in 60% of the time
SIZES = Sizes(embedding=768, window=1, features=384, keys=61, hidden=128)
TEACHER_FILE = "teacher.pt"
SCHEDULE = Schedule(
    epochs=1, batch_characters=2200, rate=1e-3, token_rate=7e-5, dropout=0.1, checkpoint_seconds=300
)
# How often it sees a document, by the first of these that its corpus's name begins with.
SHARES = {
    "semeval2016/hotels": 2.0, "semeval2016/laptops": 5.0, "semeval2016/restaurants_train_english": 4.0,
    "semeval2016": 3.0, "semeval2014": 0.6, "mams/atsa": 1.5, "mams/acsa": 1.0, "acos": 0.7, "cebab": 0.1,
    "oats/hotels": 0.25, "m-absa": 0.06, "sentihood": 0.4, "made-up/phrases": 0.15,
    "semeval2017/negative": 1.5, "semeval2017/neutral": 0.35, "semeval2017/positive": 0.45,
    "xlm-t": 1.3, "dong2014": 1.3, "stompol": 3.0, "tass": 0.6,
}  # fmt: skip


class TeacherTokenizer(Tokenizer):
    """The transformer's tokens for the CNN's words, with names and handles hidden just the same."""

    def __init__(self) -> None:
        self._pretrained = AutoTokenizer.from_pretrained(TRANSFORMER).backend_tokenizer

    def encode(self, words: Sequence[str]) -> Tokens:
        spelled = list(map(_spelled, words))
        found = self._pretrained.encode("".join(spelled), add_special_tokens=False)
        ends = np.array([end for _, end in found.offsets], np.int64)
        # One token can hold several Chinese characters, and then it counts as the last one's.
        return Tokens(
            np.array(found.ids, np.int64), np.searchsorted(ends, bounds(map(len, spelled)), "right")
        )


def _spelled(word: str) -> str:
    """A word as running text has it, with the space before it."""
    if word in (ENTITY, URL) or (word[0] == "@" and len(word) > 1):
        return " <mask>" if word == ENTITY else " http" if word == URL else " @user"
    is_attached = word[0] in ".,!?:;)，。！？、،" or kind_of(word[0]) is Kind.IDEOGRAPH
    return " " * (not is_attached) + word[:LONGEST_WORD]


class Teacher(TrainableModel):
    def __init__(self, domains: dict[str, Domain], dropout: float) -> None:
        super().__init__(TeacherTokenizer(), Network(SIZES, aspects=0), {}, domains, dropout)
        # It sees a text once or twice, so it needs no dropout, which is slow on a CPU.
        self.transformer = AutoModel.from_pretrained(
            TRANSFORMER, num_hidden_layers=LAYERS, add_pooling_layer=False, attn_implementation="eager",
            hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0,
        )  # fmt: skip
        for frozen in (self.transformer.embeddings, self.transformer.encoder.layer[:FROZEN_LAYERS]):
            frozen.requires_grad_(False).to(fastest_type(torch.device("cpu")))

    def token_optimiser(self) -> torch.optim.Optimizer:
        weights = [weight for weight in self.transformer.parameters() if weight.requires_grad]
        return torch.optim.AdamW(weights, betas=(0.9, 0.99), fused=True)

    def embed(self, packed: Packed) -> tuple[Tensor, Packed]:
        device = packed.ids.device
        ids, positions, chunks, cells = (torch.from_numpy(part).to(device) for part in pack_rows(packed))
        fast = fastest_type(device)
        mask = (chunks[:, None, :, None] != chunks[:, None, None, :]).to(fast) * -1e4  # (R, 1, W, W)
        with torch.autocast(device.type, torch.bfloat16, enabled=fast is torch.bfloat16):
            states = self.transformer(ids, attention_mask=mask, position_ids=positions).last_hidden_state
        embeddings = states.flatten(0, 1)[cells].float()  # (T, E)
        padded = functional.pad(embeddings, (0, 0, 1, -(len(cells) + 1) % 128))  # few shapes, few kernels
        return padded, packed._replace(ids=torch.arange(1, len(cells) + 1, device=device))


class ServedTeacher(Cnn):
    """A trained teacher, which predicts and is scored by the CNN's code."""

    def __init__(self, teacher: Teacher, device: torch.device) -> None:
        Model.__init__(self, "teacher", "", dict(teacher.domains), device)
        self._teacher = teacher.to(device).eval().requires_grad_(False)
        teacher.transformer.to(fastest_type(device))
        self.rows, self.tokenizer, self.network = teacher.rows, teacher.tokenizer, teacher.network

    def table_for(self, tokens: Packed) -> tuple[Table, Packed]:
        embeddings, tokens = self._teacher.embed(tokens)
        return self._teacher.fold(embeddings), tokens


def train_teacher(mix: Mix, device: torch.device, out: Path) -> None:
    """On a sample of the labelled corpora."""
    shares = {
        name: next((s for start, s in SHARES.items() if name.startswith(start)), 0) for name in mix.training
    }
    corpora = [replace(mix.training[name], share=share) for name, share in shares.items() if share]
    torch.manual_seed(SCHEDULE.seed)
    teacher = Teacher(domains_of(corpora, least=2), SCHEDULE.dropout)
    fit(teacher, corpora, SCHEDULE, device, out)
    aspects = {name: domain.aspects for name, domain in teacher.domains.items()}
    torch.save({"aspects": aspects, "state": teacher.state_dict()}, out / TEACHER_FILE)
    (out / CHECKPOINT).unlink(missing_ok=True)


def load_teacher(folder: Path, device: torch.device) -> ServedTeacher:
    saved = torch.load(folder / TEACHER_FILE, "cpu", weights_only=True)
    teacher = Teacher({name: Domain(aspects) for name, aspects in saved["aspects"].items()}, dropout=0.0)
    teacher.load_state_dict(saved["state"])
    return ServedTeacher(teacher, device)

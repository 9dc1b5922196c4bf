"""Fine-tunes the teacher on a sample of the labelled corpora."""

from dataclasses import replace
from pathlib import Path

import torch

from absa_nn.models.folder import Domain
from training.bundled.corpora import Mix
from training.bundled.teacher import ServedTeacher, Teacher
from training.trainer import CHECKPOINT, Schedule, domains_of, fit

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


def teach(mix: Mix, device: torch.device, out: Path) -> None:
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

import json
import random
import re

import pytest
import torch

from absa_nn import Analyzer, Mention
from absa_nn.models.folder import BUNDLED, TOKENIZER
from absa_nn.text.tokenise import Tokenizer
from worker.local.demo import SAMPLE_POSTS


@pytest.fixture(scope="session")
def analyzer():
    return Analyzer.load(device="cpu")


@pytest.fixture(scope="session")
def tokenizer():
    return Tokenizer.from_json((BUNDLED / TOKENIZER).read_bytes())


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def made_up():
    """Texts in eight languages, spliced from the demo's so that many are unclear; and their mentions."""
    rng = random.Random(0)
    samples = [json.loads(line)["text"] for file in SAMPLE_POSTS for line in file.read_bytes().splitlines()]
    texts = [
        rng.choice([" ", " Acme ", ", Bolt "]).join(
            text[rng.randrange(40) :][:60] for text in rng.sample(samples, 3)
        )
        for _ in range(5000)
    ]
    return texts, [[Mention(m[0], *m.span()) for m in re.finditer("Acme|Bolt", text)] for text in texts]

import numpy as np

from absa_nn import Mention
from absa_nn.models.cnn.batch import Batch
from absa_nn.models.cnn.network import ENTITY_QUERY, KEYWORD_QUERY

TEXTS = ["Hello", "Acme lost my bag. It is sad. Bolt is next. Fine."]
MENTIONS = [[], [Mention("acme", 0, 4), Mention("bolt", 29, 33)]]


def test_any_span_in_any_order_reads_what_it_would_when_served(tokenizer):
    batch = Batch(TEXTS, MENTIONS, tokenizer)
    places = np.array([(29, 33), (13, 16), (0, 4)]) + batch.segments.text_starts[1]
    queries = batch.span_queries(places, np.array([ENTITY_QUERY, KEYWORD_QUERY, ENTITY_QUERY]))
    words = np.searchsorted(batch.tokens.word_starts, queries[:, 2:4])
    assert [" ".join(batch.segments.words[first:end]) for first, end in words] == [
        "<entity> is next . Fine .",
        "<entity> lost my bag .",
        "<entity> lost my bag . It is sad .",
    ]

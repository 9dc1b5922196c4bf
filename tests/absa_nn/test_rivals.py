"""Who is blamed: a for acme, z for Zenith."""

import random
import re

import pytest

from absa_nn import Mention

ABOUT_ACME = """
Their fees are a rip-off, I am moving to Zenith | a
Their fees are a rip-off so I'm switching to Zenith | a
The fees are a rip-off I am moving to Zenith | a
The app crashes all the time and the staff are rude, Zenith here I come | a
Terrible customer service, should have gone with Zenith | a
Awful support - off to Zenith | a
I am moving to Zenith, their fees are a rip-off | a
I'm switching to Zenith because the fees are a rip-off | a
Opened an account with Zenith today, your support is useless | a
Zenith is wonderful, this app is awful | a
The support is useless but Zenith is excellent | a
Unlike Zenith, the fees are a rip-off | a
The service is far worse than Zenith | a
Horrible app. Moving to Zenith. | a
Rude staff, I'll use Zenith next time | a
Me voy a Zenith, el servicio es pésimo | a
Les frais sont une arnaque, je passe chez Zenith | a
Je pars chez Zenith, votre service est nul | a
De klantenservice is waardeloos, ik stap over naar Zenith | a
Ik stap over naar Zenith, de service is slecht | a
Der Service ist furchtbar, ich wechsle zu Zenith | a
Ich wechsle zu Zenith, der Service ist furchtbar | a
O atendimento é péssimo, vou mudar para o Zenith | a
Il servizio è pessimo, passo a Zenith | a
Обслуживание ужасное, перехожу в Zenith | a
Ухожу в Zenith, обслуживание ужасное | a
Hizmet berbat, Zenith'e geçiyorum | a
Zenith'e geçiyorum, hizmet berbat | a
الخدمة سيئة جدا، سأنتقل إلى Zenith | a
服务太差了，我要换到Zenith | a
我要换到Zenith，服务太差了 | a
サービスが最悪なので、Zenithに乗り換えます | a
Pelayanan sangat buruk, saya pindah ke Zenith | a
Zenith, which I left, was awful | z
Tried Zenith, the fees are a rip-off | z
Tried Zenith, they charge you terrible fees | z
I left Zenith, their fees are a rip-off | z
Zenith was awful, the staff were rude | z
Never switch to Zenith, the service is terrible | z
The staff were rude, so I left Zenith | z
Probé Zenith, el servicio es pésimo | z
用过Zenith，服务太差了 | z
Zenith was awful, you guys are wonderful | z
El servicio es pésimo, me cambio a Zenith | a
Zenith is much better, the service is terrible | a
"""
WITH_NO_ENTITY = """
@acme your fees are a rip-off, I am moving to Zenith | a
@acme I am moving to Zenith. The fees are a rip-off | a
@acme Zenith was wonderful. Your staff are rude | a
@acme worst service ever, flying @zenith next time | a
@acme thanks for the great service, @zenith was awful | z
@acme tried Zenith, the fees are a rip-off | z
@acme @zenith you are both awful | az
Their fees are a rip-off, I am moving to Zenith | -
The app keeps crashing. I am cancelling and going to Zenith | -
@somebank your fees are a rip-off, I am switching to Zenith | -
@friend Zenith is awful, the fees are a rip-off | z
Acme is awful, I am moving to Zenith. The fees are a rip-off | a
"""
CASES = [
    (*line.split(" | "), subject)
    for lines, subject in ((ABOUT_ACME, "acme"), (WITH_NO_ENTITY, None))
    for line in lines.strip().splitlines()
]


def analyze(analyzer, texts, subjects):
    found = (re.finditer("(?i)@?(acme|zenith)", text) for text in texts)
    mentions = [[Mention(each[1].lower(), *each.span()) for each in own] for own in found]
    return analyzer.analyze(texts, subjects=subjects, mentions=mentions)


@pytest.mark.parametrize(("text", "blamed", "subject"), CASES)
def test_the_blame_goes_to_whom_it_is_meant_for(analyzer, text, blamed, subject):
    (result,) = analyze(analyzer, [text], [subject])
    by_opinions = {each.entity[0] for each in result.opinions if each.entity and each.polarity == "negative"}
    by_entities = {name[0] for name, polarity in result.entities.items() if polarity == "negative"}
    assert by_opinions == by_entities == set(blamed) - {"-"}


@pytest.mark.parametrize(
    ("text", "acme", "zenith"),
    [
        ("Zenith is wonderful", "neutral", "positive"),
        ("Moving to Zenith, their staff are lovely", "negative", "positive"),
        ("Much better than Zenith", "positive", "negative"),
        ("Zenith was awful, you guys are wonderful", "positive", "negative"),
    ],
)
def test_so_does_the_praise(analyzer, text, acme, zenith):
    assert analyze(analyzer, [text], ["acme"])[0].entities == {"acme": acme, "zenith": zenith}


def test_a_post_is_judged_alone(analyzer):
    rng, pieces = (
        random.Random(0),
        [piece for text, *_ in CASES for piece in re.split("(?<=[,，])|(?=Zenith)", text)],
    )
    texts = [" ".join(rng.sample(pieces, rng.randrange(1, 5))) for _ in range(1500)]
    subjects = rng.choices(["acme", None], k=len(texts))
    assert analyze(analyzer, texts, subjects) == analyze(analyzer, texts[::-1], subjects[::-1])[::-1]

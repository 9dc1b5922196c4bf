"""The API's analysis of one text."""

import json

from tests.web.scene import fetch

JSON = {"Content-Type": "application/json"}


def test_analyze_gives_the_workers_opinions_and_uses_the_watchlist(site):
    def analyze(**body):
        return json.loads(
            fetch(f"{site.url}api/v1/analyze", body=json.dumps(body).encode(), headers=JSON).body
        )

    def labels(result):
        return [(each["entity"], each["aspect"], each["polarity"]) for each in result["opinions"]]

    published, _ = next(site.matching("Luigi's"))
    assert (
        labels(analyze(text=published["text"], domain="restaurants", entity="Luigi's"))
        == labels(published)
        != []
    )
    assert [each["name"] for each in analyze(text="I love ACME")["entities"]] == ["Acme"]
    assert analyze(text="")["opinions"] == []
    assert "restaurants" in analyze(text="x", domain="zoos")["error"]
    assert analyze(text="😀" * 10_001)["error"] == "text: has 10,001 characters, and the limit is 10,000"
    longest = (
        "We sat down. ".ljust(site.get("model")["max_text_length"], ".")[:-25] + " The waiter was so rude."
    )
    assert ("SERVICE#GENERAL", "negative") in [each[1:] for each in labels(analyze(text=longest))]
    assert "text" in analyze(text="\ud800")["error"]
    for body, headers in ((b"{", JSON), (b"[]", JSON), (b"\xff", JSON), (b'{"text": "x"}', {})):
        assert fetch(f"{site.url}api/v1/analyze", body=body, headers=headers).status in (400, 422)


def test_analyze_takes_up_an_edited_watchlist(site):
    def names():
        reply = fetch(f"{site.url}api/v1/analyze", body=b'{"text": "I love Hooli"}', headers=JSON)
        return [each["name"] for each in json.loads(reply.body)["entities"]]

    before = site.config.read_text()
    assert names() == []
    site.config.write_text(f"{before}\n[entities.Hooli]\n")
    site.worker.wait_until(lambda: names() == ["Hooli"])
    site.config.write_text(before)
    site.worker.wait_until(lambda: names() == [])

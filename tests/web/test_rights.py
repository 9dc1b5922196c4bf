"""What the server needs of Redis, and what it serves without."""

import redis

from tests.web.scene import fetch


def test_the_rights_in_the_docs_are_enough_and_an_outage_passes(serve, private_redis, request):
    docs = (request.config.rootpath / "docs" / "dashboard.md").read_text("utf-8")
    rule = docs[docs.index("ACL SETUSER") :].partition("```")[0].replace("PASSWORD", "secret").split()

    def add_user():
        with redis.from_url(private_redis.url) as server:
            server.execute_command(*rule)
            server.hset("absa:v1:{0}:root", mapping={"shards": 1, "live": "0" * 8})

    add_user()
    url = serve(redis_url=private_redis.url.replace("//", f"//{rule[2]}:secret@"), store={"prefix": "absa"})
    asked = [
        "entities",
        "overview?q=a",
        "compare?entity=a",
        "series?entity=a",
        "alerts",
    ]

    def statuses():
        return {fetch(f"{url}api/v1/{address}").status for address in asked} | {fetch(f"{url}readyz").status}

    assert statuses() == {200}
    private_redis.kill()
    assert statuses() == {503}
    for address in ("healthz", "api/v1/posts?entity=a", "api/v1/overview?text=a"):  # need only the archive
        assert fetch(url + address).status == 200
    said = fetch(f"{url}api/v1/status").body.decode()
    assert "Redis" in said and "secret" not in said and str(private_redis.port) not in said
    private_redis.start()
    add_user()
    assert statuses() == {200}

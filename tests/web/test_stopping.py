import asyncio

from worker.settings import load_settings
from worker.store.archive.database import Archive
from worker.web.server import make_app


def test_the_server_stops_wherever_its_talk_with_redis_stands(make_config):
    settings = load_settings(make_config())
    app = make_app(settings, archive := Archive(settings))

    async def live(turns):
        async with app.router.lifespan_context(app):
            for _ in range(turns):
                await asyncio.sleep(0)

    with archive:
        for turns in range(60):
            asyncio.run(asyncio.wait_for(live(turns), 30))

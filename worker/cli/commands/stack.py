import json
import time

import click

from worker.extras import require_extra


@click.command()
def command() -> None:
    """Run a throwaway Apache Kafka and Redis on free loopback ports.

    When both answer, prints one JSON line with `broker` and `redis_url`. Ctrl-C or SIGTERM stops both and
    deletes their data. The first run fetches Kafka (45 MB) into your cache folder.
    """
    require_extra("demo")
    from worker.local.stack import exit_on_signals, running_stack

    exit_on_signals(0)
    with running_stack() as stack:
        click.echo(json.dumps({"broker": stack.kafka.broker, "redis_url": stack.redis.url}))
        while True:
            stack.kafka.check()
            stack.redis.check()
            time.sleep(0.5)

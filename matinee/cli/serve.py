"""serve, demo, config and compile."""

import os
from typing import Annotated

from matinee.cli.common import ApiKey, AsJson, Config, option, print_json, print_toml, progress

Kafka = Annotated[
    str | None, option("kafka", "Brokers. Without them, an in-process channel.", "HOST:PORT")
]
RedisUrl = Annotated[
    str | None, option("redis", "Without it, a private Redis under --data.", "URL")
]
Data = Annotated[
    str | None, option("data", "The private Redis's folder; ./matinee-data by default.", "DIR")
]
Host = Annotated[str | None, option("host", "Where to listen; 127.0.0.1 by default.", "HOST")]
Port = Annotated[int | None, option("port", "8400 by default.", "PORT")]
Namespace = Annotated[
    str | None, option("namespace", "Replaces `matinee` in topics and keys.", "NAME")
]


def serve(
    kafka: Kafka = None,
    redis: RedisUrl = None,
    data: Data = None,
    host: Host = None,
    port: Port = None,
    roles: Annotated[
        str | None, option("roles", "Any of agents,trainer,api; all by default.", "ROLE,...")
    ] = None,
    scale: Annotated[
        str | None, option("scale", "For a new store; 0.5:5 by default.", "LOW:HIGH")
    ] = None,
    namespace: Namespace = None,
    api_key: ApiKey = None,
    config: Config = None,
) -> None:
    """Run the service. With no options it needs neither Kafka nor Redis."""
    options = dict(locals())
    from matinee.listener import listen
    from matinee.memory import collect_less_often
    from matinee.settings import load_settings

    collect_less_often()
    settings = load_settings(**options)
    # A request multiplies small matrices, on which BLAS's threads only wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    listener = listen(settings.host, settings.port)
    from matinee.service import lifecycle

    lifecycle.serve(settings, listener)


def demo(
    data: Annotated[
        str | None, option("data", "Keep the demo's data here; by default it is deleted.", "DIR")
    ] = None,
    host: Host = None,
    port: Port = None,
) -> None:
    """Load real film ratings, show a list change after a rating, and stay up."""
    from matinee.cli.demo import run_demo

    run_demo(data, host, port)


def show_config(as_json: AsJson = False, config: Config = None) -> None:
    """Print every setting from the config file and the environment, with secrets masked."""
    from matinee.settings import load_settings

    (print_json if as_json else print_toml)(load_settings(config).shown())


def compile_kernels() -> None:
    """Compile the numerical code now, so that the first start is quick."""
    with progress("Compiling, which happens once"):
        from matinee.recommender.serving.warmup import warm_up, warm_up_training

        warm_up()
        warm_up_training()

"""The baselines that run as processes: `python -m bench.peers NAME ARGUMENT...`."""

import asyncio
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent


@contextlib.contextmanager
def peer(name: str, *arguments: object) -> Iterator[str]:
    """Runs a peer, and yields the first line that it prints."""
    command = [sys.executable, "-m", "bench.peers", name, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"the peer {name} ended early")
            yield line.strip()
        finally:
            process.kill()


def stock_faust(kafka: str, topic: str, count: str) -> None:
    """An agent that does nothing, on Faust's defaults. Prints its rate once it is under way."""
    import faust
    import uvloop

    async def run(folder: str) -> None:
        name = f"stock-{time.time_ns()}"
        app = faust.App(name, broker=f"kafka://{kafka}", web_enabled=False, datadir=folder)

        @app.agent(app.topic(topic))
        async def nothing(stream):
            seen = 0
            async for _ in stream:
                seen += 1
                if seen == 1:
                    started = time.perf_counter()
                elif seen == int(count):
                    print(seen / (time.perf_counter() - started), flush=True)

        await app.start()
        await asyncio.Event().wait()

    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(run(folder))


def relay(kafka: str, redis_url: str, namespace: str) -> None:
    """The least that a stream can do: one SET for each record."""
    import redis
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    client = redis.Redis.from_url(redis_url)
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": namespace})
    consumer.assign([TopicPartition(f"{namespace}.ratings", 0, OFFSET_BEGINNING)])
    while True:
        if (record := consumer.poll(1)) and not record.error():
            if record.offset() == 0:
                print("relaying", flush=True)
            client.set(f"{namespace}:recs:{record.key().decode()}", '{"items": []}')


def web(port: str, events_file: str) -> None:
    """An empty handler, and implicit's ALS with the user folded in, on matinee's web stack."""
    import uvicorn
    from implicit.cpu.als import AlternatingLeastSquares
    from litestar import Litestar, get
    from litestar.params import FromQuery
    from scipy import sparse
    from threadpoolctl import threadpool_limits

    from matinee.listener import listen

    threadpool_limits(1)
    events = np.load(events_file)
    seen = sparse.csr_matrix(
        (np.ones(len(events["user"]), np.float32), (events["user"], events["item"]))
    )
    numbers = {name: number for number, name in enumerate(events["user_ids"].tolist())}
    model = AlternatingLeastSquares(64, regularization=0.05, iterations=2, num_threads=1)
    model.fit(seen, show_progress=False)

    @get("/empty")
    async def empty() -> dict:
        return {}

    @get("/implicit")
    async def recommend(user: FromQuery[str]) -> dict:
        number = numbers[user]
        items, scores = model.recommend(number, seen[number], N=10, recalculate_user=True)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return {"items": [{"item": str(item), "score": score} for item, score in pairs]}

    listener = listen("127.0.0.1", int(port))
    print("listening", flush=True)
    app = Litestar([empty, recommend], logging_config=None)
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off")
    uvicorn.Server(config).run([listener])


def rtrec(model: str, events_file: str, seconds: str) -> None:
    """Fits batches of 1,000 for a while. It slows as it fills, so this flatters it."""
    from rtrec import models

    events, fitted = dict(np.load(events_file)), 0
    learner = models.SLIM(nn_feature_selection=50) if model == "SLIM" else models.LightFM()
    columns = (events["user"], events["item"], events["time"] / 1000, events["rating"])
    started = time.perf_counter()
    while time.perf_counter() < started + float(seconds) and fitted < len(events["user"]):
        batch = list(zip(*(c[fitted : fitted + 1000].tolist() for c in columns), strict=True))
        with contextlib.redirect_stdout(sys.stderr):
            learner.fit(batch, progress_bar=False)
        fitted += len(batch)
    print(fitted / (time.perf_counter() - started), flush=True)


if __name__ == "__main__":
    {run.__name__: run for run in (stock_faust, relay, web, rtrec)}[sys.argv[1]](*sys.argv[2:])

"""The routes for health and metrics, which every role answers."""

from litestar import Response, get
from litestar.handlers import HTTPRouteHandler

from matinee.recommender.schema.errors import Unavailable
from matinee.service.doctor.checks import examine_service
from matinee.service.doctor.findings import Checkup
from matinee.service.metrics import Metrics
from matinee.service.watchdog import Watchdog
from matinee.settings import Settings
from matinee.store.connection import Connection


def routes(
    settings: Settings, redis: Connection, watchdog: Watchdog, source: Metrics
) -> list[HTTPRouteHandler]:
    @get("/healthz")
    async def health() -> dict[str, str]:
        """200 while the process reaches its servers and makes progress on any work that waits."""
        if watchdog.problem:
            # Anyone may ask, so the cause, which names addresses, is left to the log.
            raise Unavailable("unhealthy: see the log, or run `matinee doctor`")
        return {"status": "ok"}

    @get("/metrics", media_type="text/plain")
    async def metrics() -> Response[bytes]:
        """Prometheus metrics. It answers while Redis or Kafka is down."""
        return Response(await source.scrape(), media_type="text/plain; version=0.0.4")

    @get("/v1/doctor")
    async def doctor() -> Checkup:
        """What `matinee doctor` finds, looking from this process."""
        return await examine_service(settings, redis.address, watchdog.problem)

    return [health, metrics, doctor]

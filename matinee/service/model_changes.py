"""Changing the model in use: retraining on request, and rolling back."""

from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.service.waits import Waits
from matinee.store.database import Store
from matinee.store.models import Report
from matinee.workers.replica import Replica
from matinee.workers.waiting import until

_LOAD_SECONDS = 60


class ModelChanges:
    def __init__(self, store: Store, replica: Replica, waits: Waits) -> None:
        self._models, self._membership = store.models, store.membership
        self._replica, self._waits = replica, waits

    async def retrain(self) -> Report:
        """Returns once the new model is in use in every process, or was turned down."""
        await self._waits.settle()
        ticket = None

        async def answered() -> bool:
            nonlocal ticket
            requests = await self._models.requests()
            # The count falls if Redis loses the request.
            if ticket is None or requests.asked < ticket:
                ticket = await self._models.request_training()
                return False
            return requests.answered >= ticket

        failure = "the training has not ended: see the trainer's log"
        await self._waits.for_job("trainer", answered, "no trainer is running", failure)
        report = (await self._models.reports())[0]
        if report.failed:
            raise MatineeError(f"training failed: {report.reason}")
        await self._loaded_everywhere()
        return report

    async def roll_back(self, version: int | None) -> None:
        if version is None:
            reports = await self._models.reports()
            current = max((report.version for report in reports if report.in_use), default=0)
            earlier = [r.version for r in reports if r.kept and r.version < current]
            if not earlier:
                raise BadInput("no earlier model is kept")
            version = max(earlier)
        await self._models.use(version)
        await self._loaded_everywhere()

    async def _loaded_everywhere(self) -> None:
        async def loaded() -> bool:
            cluster = await self._membership.read()
            versions = {member.model for member in cluster.members if member.positions}
            return versions | {self._replica.serving.model} == {cluster.model}

        await until(loaded, _LOAD_SECONDS, "a process has not loaded the model: see its log")

"""What one replay measured. Times are Unix times, so they can go into a Prometheus query."""

from dataclasses import dataclass

from stallwatch.catalog import PROCESS_CPU_SECONDS, Metric
from stallwatch_demo.incidents import Incident
from stallwatch_demo.load import Call, Figures, figures
from stallwatch_demo.pager import Alert, Page
from stallwatch_demo.replay.readings import Reading, Stall
from stallwatch_demo.replay.traces import Trace


@dataclass(frozen=True)
class Moment:
    reading: Reading
    at: float


@dataclass(frozen=True)
class Phase:
    figures: Figures
    cpu: float
    """The share of one core that the services used."""


def is_answer(stall: Stall, incident: Incident) -> bool:
    answer = incident.answer
    found = (stall.pool.service, stall.pool.kind, stall.cause)
    return found == (answer.service, answer.kind, answer.cause) and answer.holder in stall.holder


def names_the_pool(page: Page, incident: Incident) -> bool:
    answer = incident.answer
    return page.service == answer.service and any(a.kind == answer.kind for a in page.alerts)


@dataclass(frozen=True)
class Report:
    incident: Incident
    fixed: bool
    job: str
    monitored: bool
    """Whether Prometheus and Alertmanager ran."""
    start: Moment
    fault: Moment
    """Just before the fault."""
    worst: Moment
    """Just before the fault ended."""
    fault_ended: float
    drained: Moment
    end: Moment
    calls: list[Call]
    stalls: dict[Stall, float]
    """Each diagnosis, and when it was first seen. Likewise `alerts`."""
    alerts: dict[Alert, float]
    pages: list[Page]
    why: str
    why_afterwards: str
    trace: Trace

    def _counts_at(self, call: Call) -> float:
        """When it began, except that a call which the fault caught open belongs to the fault."""
        is_caught = call.started < self.fault.at < call.started + call.seconds
        return self.fault.at if is_caught else call.started

    def _phase(self, first: Moment, last: Moment) -> Phase:
        calls = [call for call in self.calls if first.at <= self._counts_at(call) < last.at]
        cpu = last.reading.total(PROCESS_CPU_SECONDS) - first.reading.total(PROCESS_CPU_SECONDS)
        return Phase(figures(calls), cpu / (last.at - first.at))

    @property
    def before(self) -> Phase:
        return self._phase(self.start, self.fault)

    @property
    def during(self) -> Phase:
        return self._phase(self.fault, self.worst)

    @property
    def after(self) -> Phase:
        return self._phase(self.drained, self.end)

    def growth(self, metric: Metric, **labels: str) -> float:
        """How much a counter rose during the fault."""
        before, after = self.fault.reading, self.worst.reading
        return after.total(metric, **labels) - before.total(metric, **labels)

    @property
    def root(self) -> Stall | None:
        """The right diagnosis, if that is what stood at the end of the fault."""
        return next((s for s in self.worst.reading.stalls if is_answer(s, self.incident)), None)

    @property
    def seconds_to_diagnosis(self) -> float | None:
        return self._soonest([at for s, at in self.stalls.items() if is_answer(s, self.incident)])

    @property
    def seconds_to_page(self) -> float | None:
        return self._soonest([p.at for p in self.pages if names_the_pool(p, self.incident)])

    def _soonest(self, times: list[float]) -> float | None:
        return min(times) - self.fault.at if times else None

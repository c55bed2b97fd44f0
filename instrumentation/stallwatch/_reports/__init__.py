"""What people look at: every worker's answer, merged once for the commands and the page."""

import time
from collections.abc import Callable
from typing import NamedTuple

from stallwatch._reports import doctor, history, overview, stacks
from stallwatch._reports.merging import Json, Workers, grouped
from stallwatch._serving.workers import Answer


class Report(NamedTuple):
    view: str
    """What each worker is asked for."""
    merge: Callable[[Workers], Json]

    def build(self, answers: list[Answer]) -> Json:
        services = []
        for name, own in grouped(answers, lambda answer: answer.service_name).items():
            heard = {answer.worker: answer.data for answer in own if answer.data is not None}
            silent = [answer.worker for answer in own if answer.data is None]
            merged = self.merge(Workers(heard, silent))
            services.append({"name": name, "workers": list(heard), "silent": silent, **merged})
        return {"time": time.time(), "services": services}


REPORTS = {
    "overview": Report("state", overview.merge),
    "doctor": Report("state", doctor.merge),
    "history": Report("history", history.merge),
    "stacks": Report("stacks", stacks.merge),
    "incident-stacks": Report("incident-stacks", stacks.merge_latest_incident),
}

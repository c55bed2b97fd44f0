"""The dashboards' uids, and the links between them."""

from grafanalib.core import DashboardLink, DataLink

OVERVIEW = "stallwatch-overview"
POOLS = "stallwatch-pools"
BULKHEADS = "stallwatch-bulkheads"
TOOLS = "stallwatch-tools"

TITLES = {
    OVERVIEW: "Overview",
    POOLS: "Pools",
    BULKHEADS: "Bulkheads and breakers",
    TOOLS: "Agents and tools",
}
_VARIABLES = ("datasource", "job", "service", "instance", "pool")


def to_others(uid: str) -> list[DashboardLink]:
    return [
        DashboardLink(
            title=title, type="link", icon="dashboard", uri=f"/d/{other}", includeVars=True
        )
        for other, title in TITLES.items()
        if other != uid
    ]


def to(uid: str, **chosen: str) -> DataLink:
    """A link that keeps the time range and the filters, except for the variables in `chosen`."""
    parameters = [
        f"var-{name}=${{{chosen[name]}:percentencode}}"
        if name in chosen
        else f"${{{name}:queryparam}}"
        for name in _VARIABLES
    ]
    return DataLink(f"Open {TITLES[uid]}", f"/d/{uid}?${{__url_time_range}}&{'&'.join(parameters)}")


def from_row(uid: str, *variables: str) -> DataLink:
    """A link filtered to the row's service, with any of `variables` set to the clicked cell."""
    # The raw value, since a cell's text may be shortened.
    return to(uid, service="__data.fields.service_name", **dict.fromkeys(variables, "__value.raw"))


def from_series(uid: str, *variables: str) -> DataLink:
    """A link filtered to the clicked line's service, and to its labels named in `variables`."""
    chosen = {name: f"__field.labels.{name}" for name in variables}
    return to(uid, service="__field.labels.service_name", **chosen)

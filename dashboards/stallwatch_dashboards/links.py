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
    """A link filtered to the clicked row's service, and to its value of these variables."""
    return _from("__data.fields", uid, variables)


def from_series(uid: str, *variables: str) -> DataLink:
    """Likewise for the clicked line or lane."""
    return _from("__field.labels", uid, variables)


def _from(source: str, uid: str, variables: tuple[str, ...]) -> DataLink:
    chosen = {name: f"{source}.{name}" for name in variables}
    return to(uid, service=f"{source}.service_name", **chosen)

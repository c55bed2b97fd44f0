"""Every file that `stallwatch alerts` writes."""

from pathlib import Path
from typing import Any

import yaml

from stallwatch_alerts import alertmanager, kubernetes, rules, template
from stallwatch_alerts.config import Config

NOTICE = "Written by `stallwatch alerts`. To change it, change the config file and run that again."
_HERE = Path(__file__).parent
# A wheel carries the runbooks inside the package; a clone has them beside it.
_RUNBOOKS = _HERE / "runbooks" if (_HERE / "runbooks").is_dir() else _HERE.parent / "runbooks"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(document: object) -> str:
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
    return f"# {NOTICE}\n{text}"


def files(config: Config) -> dict[str, str]:
    """The text of each file, by its path within the output directory."""
    groups = rules.groups(config)
    runbooks = sorted(_RUNBOOKS.glob("*.md"))
    return {
        "stallwatch.rules.yml": _yaml({"groups": groups}),
        "alertmanager.yml": _yaml(alertmanager.configuration(config)),
        alertmanager.TEMPLATE_FILE: f"{{{{/* {NOTICE} */}}}}\n\n{template.text()}",
        "kubernetes/prometheusrule.yaml": _yaml(kubernetes.prometheus_rule(config, groups)),
        "kubernetes/podmonitor.yaml": _yaml(kubernetes.pod_monitor(config)),
        **{f"runbooks/{path.name}": path.read_text("utf-8") for path in runbooks},
    }

import click

from stallwatch import _words as words
from stallwatch._cli._client import Client, NoAnswer, service_options
from stallwatch._cli._output import among, print_json, say, services
from stallwatch._doctor.remarks import RULES
from stallwatch._reports.merging import Json


def _rules(_context: object, _option: object, values: tuple[str, ...]) -> tuple[str, ...]:
    for value in values:
        if (rule := value.partition(":")[0]) not in RULES:
            raise click.BadParameter(f"{rule!r} is no rule. They are {words.listed(RULES)}.")
    return values


@click.command()
@service_options
@click.option(
    "--ignore",
    metavar="RULE[:NAME]",
    multiple=True,
    callback=_rules,
    help="Leave out a rule, or a rule for one pool or holder. May be repeated.",
)
def doctor(url: str | None, as_json: bool, ignore: tuple[str, ...]) -> None:
    """Check a running service's timeouts, pool sizes and retries.

    It judges what the service has done so far, so run it after some load. The exit code is 1 if
    there is a finding, and 2 if the service could not be checked.
    """
    report = Client(url).fetch("doctor")
    for service in report["services"]:
        for kind in ("findings", "suggestions"):
            service[kind] = [
                remark
                for remark in service[kind]
                if not {remark["rule"], f"{remark['rule']}:{remark['subject']}"} & set(ignore)
            ]
    if as_json:
        print_json(report)
    else:
        for index, service in enumerate(services(report)):
            if index:
                say()
            _tell(service)
    if any(service["findings"] for service in report["services"]):
        raise click.exceptions.Exit(1)
    for service in services(report):
        if service["silent"]:
            silent = words.workers(service["silent"])
            raise NoAnswer(f"{silent} of {service['name']} did not answer, and went unchecked.")


def _tell(service: Json) -> None:
    findings, suggestions = service["findings"], service["suggestions"]
    say(
        f"{service['name']}: {words.count(len(findings), 'finding') if findings else 'No findings'}"
        f", from {words.count(service['calls'], 'call')} through "
        f"{words.count(service['pools'], 'pool')}.",
        fg="red" if findings else "green",
        bold=True,
    )
    if not service["calls"]:
        say("There is little to judge yet. Send the service some load first.")
    if broken := service["broken_adapters"]:
        say(
            f"Unchecked, since these parts of stallwatch are off: {', '.join(broken)}.", fg="yellow"
        )
    for remark in findings:
        _remark(remark, service)
    if suggestions:
        say()
        say("Suggestions, which do not affect the exit code:")
    for remark in suggestions:
        _remark(remark, service)


def _remark(remark: Json, service: Json) -> None:
    site = f" at {remark['site']}" if remark["site"] else ""
    say()
    say(
        f"{remark['rule']}: {remark['subject']}{site}{among(remark['workers'], service)}", bold=True
    )
    say(remark["evidence"], indent=2)
    if remark["advice"]:
        say(remark["advice"], indent=2, fg="cyan")

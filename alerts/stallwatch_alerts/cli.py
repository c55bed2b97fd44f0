"""`stallwatch alerts`."""

from pathlib import Path

import click

from stallwatch_alerts.bundle import NOTICE, files
from stallwatch_alerts.config import load
from stallwatch_alerts.output import write_files


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory to write to.",
)
@click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    help="A YAML file of selectors, thresholds, links and receivers.",
)
def alerts(out: Path, config_file: Path | None) -> None:
    """Write alert rules, Alertmanager config and runbooks."""
    config = load(config_file)
    written = files(config)
    for name, text in written.items():
        if NOTICE in text:
            _refuse_if_foreign(out / name)
    write_files(out, written)
    click.echo(f"Wrote {len(written)} files to {click.format_filename(out)}.")
    if not (config.runbook_url and config.grafana_url):
        click.echo("For links that can be clicked, set runbook_url and grafana_url with --config.")
    if not (config.receivers.slack or config.receivers.webhook):
        click.echo("PagerDuty gets only pages. Add a slack or webhook receiver to get warnings.")


def _refuse_if_foreign(path: Path) -> None:
    """`--out /etc/alertmanager` must not replace the config that is there."""
    try:
        foreign = path.is_file() and NOTICE.encode() not in path.read_bytes()
    except OSError as error:
        raise click.ClickException(f"cannot read {path}: {error.strerror}") from error
    if foreign:
        raise click.ClickException(
            f"{path} was not written by `stallwatch alerts`; move it, or choose another --out"
        )

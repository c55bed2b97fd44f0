"""`stallwatch dashboards`."""

from pathlib import Path

import click

from stallwatch_alerts.config import load
from stallwatch_alerts.output import write_files

from .files import generate


@click.command()
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory to write to.",
)
@click.option(
    "--config",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The config file, shared with `stallwatch alerts`.",
)
def dashboards(out: Path, config: Path | None) -> None:
    """Write the Grafana dashboards, a provisioning file and a Kubernetes ConfigMap."""
    files = generate(load(config))
    if config and config.resolve() in {(out / name).resolve() for name in files}:
        raise click.ClickException(f"{config} would be overwritten; choose another --out")
    write_files(out, files)
    click.echo(f"Wrote {len(files)} files to {click.format_filename(out)}.")

"""`unhang schema`."""

from importlib import resources

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of the reports."""
    file = resources.files("unhang.resources") / "report.schema.json"
    click.echo(file.read_bytes(), nl=False)

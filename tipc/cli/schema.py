"""Implements `tipc schema`."""

import json

import click

from tipc.matrix.schema import SCHEMA


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of the TOML format, for editors.

    \b
    Example:
      tipc schema > tipc.schema.json
    """
    print(json.dumps(SCHEMA, indent=2))

"""Implements `tipc completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print a shell script that sets up Tab completion.

    \b
    Example, for ~/.bashrc:
      eval "$(tipc completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer
    print(completer(ctx.find_root().command, {}, "tipc", "_TIPC_COMPLETE").source())

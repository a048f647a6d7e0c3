"""Implements the command line. Each command is a module, which is loaded only when it is used."""

import importlib
import io
import os
import sys
from keyword import iskeyword
from typing import Any

import click

from tipc.cli.exits import Exit, close_output
from tipc.cli.messages import note
from tipc.errors import RunError, TipcError, suggest

COMMANDS = (
    *("run", "plan", "check", "convert", "import"),
    *("log", "report", "compare", "history", "clean"),
    *("ab", "bisect"),
    *("schema", "completion"),
)
# A closed pipe, as in `tipc plan | head`, is no error for these. Any other command's status 0 would claim a pass.
_WITHOUT_VERDICT = ("plan", "convert", "import", "log", "report", "history", "schema", "completion")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = importlib.import_module(f"tipc.cli.{cmd_name}{'_' * iskeyword(cmd_name)}").command
            return command
        if not ctx.resilient_parsing:
            ctx.fail(f"unknown command {cmd_name!r}{suggest(cmd_name, COMMANDS)}")
        return None

    def invoke(self, ctx: click.Context) -> Any:
        """Runs the command. This is the one place where errors become messages and exit statuses."""
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) is None:  # The stream was closed, as by `>&-`.
                setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
            elif isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except TipcError as error:
            _report(ctx, error)
            ctx.exit(Exit.FAILED if isinstance(error, RunError) else Exit.BAD_INPUT)
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)
        except OSError as error:
            close_output()
            if isinstance(error, BrokenPipeError) and ctx.invoked_subcommand in _WITHOUT_VERDICT:
                ctx.exit(Exit.OK)
            _report(ctx, error)
            ctx.exit(Exit.FAILED)


def _report(ctx: click.Context, error: Exception) -> None:
    if ctx.params["debug"]:
        from tipc.cli.debug import log_traceback

        log_traceback(error)
    note(f"error: {error}")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tipc", message="tipc %(version)s")
@click.option("--debug", is_flag=True, envvar="TIPC_DEBUG", help="Log what tipc does, for a bug report.")
def main(debug: bool) -> None:
    """Run every combination in a test matrix, keep the GPUs busy, and say which setting broke.

    `tipc COMMAND --help` describes a command. In tipc's messages, a "card" is a GPU.

    \b
    Examples:
      tipc run matrix.toml --gpus 0,1,2,3
      tipc run test_tipc/configs lite_train_lite_infer --python python3
      tipc import -o sweep.toml -- sweep.sh
      tipc report --format html -o report.html
    """
    os.environ.pop("TIPC_DEBUG", None)  # If jobs inherited it, it could change their output and prevent reuse.
    if debug:
        from tipc.cli.debug import start_logging

        start_logging()

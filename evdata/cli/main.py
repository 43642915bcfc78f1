"""The `evdata` command."""

import atexit
import gc
import json
import sys
from typing import NoReturn

import click

from evdata import __version__
from evdata.cli.commands import Group, add_stage
from evdata.core.errors import EvdataError, one_line
from evdata.recipe.catalog import STAGES
from evdata.recipe.commands import DEMO, RUN

_INTERRUPTED = 130


def build() -> click.Group:
    root = Group(
        "evdata",
        help="From an event-camera rig's raw recordings to a labelled dataset and a model.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for stage in (DEMO, RUN, *STAGES.values()):
        add_stage(root, stage)
    return click.version_option(__version__)(root)


def main() -> NoReturn:
    # Importing numba makes many objects and little garbage. Sweeping them, and again at exit,
    # would take a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(build().main(prog_name="evdata", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "evdata"
        _fail(
            f"{' '.join(error.format_message().split())} See `{command} --help`.", error.exit_code
        )
    except click.Abort:
        _fail("interrupted; what was finished is stored, so run it again to go on", _INTERRUPTED)
    except (EvdataError, OSError) as error:
        _fail(one_line(error), 1)


def _fail(reason: str, code: int) -> NoReturn:
    if "--json" in sys.argv:
        click.echo(json.dumps({"status": "failed", "error": reason}))
    click.echo(f"error: {reason}", err=True)
    sys.exit(code)

"""Derives a command from a stage. Values stay text here; the options model converts them."""

import json
import os
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from evdata.core.errors import FormatError
from evdata.core.help import field_help
from evdata.core.stage import SCHEDULER_HELP, Scope, Stage

_GROUPS = {
    "simulate": "Make recordings whose truth is known.",
    "rig": "Import and export calibrations, and tie recordings to them.",
    "label": "Detect, import, transfer and fix labels.",
    "review": "Have people check and correct boxes in Label Studio.",
    "train": "Train or fine-tune a task's model.",
    "eval": "Score a trained model.",
    "deploy": "Write a trained model as ONNX.",
    "predict": "Run a trained model.",
    "study": "Repeat a paper's experiment on your data and machine.",
}


class Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of the work, not of the alphabet."""
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """A forgotten task, as in `evdata train DATASET`, gets the list of them."""
        if ctx.parent and cmd_name not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"No such command {cmd_name!r}; choose from {', '.join(self.commands)}.")
        return super().get_command(ctx, cmd_name)


def add_stage(root: click.Group, stage: Stage) -> None:
    *group_name, name = stage.name.split()
    group = root
    for word in group_name:
        inner = group.commands.setdefault(word, Group(word, help=_GROUPS[word]))
        assert isinstance(inner, Group)
        group = inner
    group.add_command(_StageCommand(name, stage))


class _StageCommand(click.Command):
    def __init__(self, name: str, stage: Stage) -> None:
        parameters = [_parameter(stage, key, field) for key, field in stage.fields.items()]
        if stage.scope is Scope.RECORDING:
            parameters.append(click.Option(["--scheduler"], metavar="ADDRESS", help=SCHEDULER_HELP))
        parameters.append(
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document.")
        )
        super().__init__(
            name,
            params=parameters,
            help=stage.description,
            callback=lambda as_json, **values: _run(stage, values, as_json),
        )
        self._stage = stage

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        stage, texts = self._stage, field_help(self._stage.options)
        arguments = (f"{key.upper()}: {texts[key]}" for key in stage.arguments)
        self.help = "\n\n".join([stage.description, *arguments])
        for option, (key, field) in zip(self.params, stage.fields.items(), strict=False):
            if isinstance(option, click.Option):
                option.help = texts[key] + f"  [default: {field.default}]" * has_plain_default(
                    field
                )
        super().format_help(ctx, formatter)


def flag(key: str, field: FieldInfo) -> str:
    word = (field.alias or key).replace("_", "-")
    return f"--no-{word}" if field.default is True else f"--{word}"


def has_plain_default(field: FieldInfo) -> bool:
    return isinstance(field.default, str | int | float | Path) and field.annotation is not bool


def choices(annotation: Any) -> list[str]:
    """The values that an option takes, if they can be listed."""
    if get_origin(annotation) is Literal:
        return [str(value) for value in get_args(annotation)]
    return [value for inner in get_args(annotation) for value in choices(inner)]


def _parameter(stage: Stage, key: str, field: FieldInfo) -> click.Parameter:
    many = get_origin(field.annotation) in (list, dict)
    if key in stage.arguments:
        return click.Argument([key], required=field.is_required(), nargs=-1 if many else 1)
    if field.annotation is bool:
        given = not field.default
        return click.Option([flag(key, field), key], flag_value=given, default=field.default)
    return click.Option(
        [flag(key, field), key],
        multiple=many,
        required=field.is_required(),
        metavar="|".join(choices(field.annotation)) or key.upper(),
    )


def _run(stage: Stage, values: dict[str, Any], as_json: bool) -> int:
    from evdata.cli.progress import terminal_progress
    from evdata.recipe.cluster import connected
    from evdata.recipe.runner import run_stage

    is_team = "TORCHELASTIC_RUN_ID" in os.environ and os.environ["WORLD_SIZE"] != "1"
    if is_team and not stage.name.startswith("train"):
        raise FormatError(f"only `train` runs under torchrun; run `{stage.name}` on its own")
    is_heard = not is_team or os.environ["RANK"] == "0"
    scheduler = values.pop("scheduler") if stage.scope is Scope.RECORDING else None
    options = stage.options.parse(
        {key: value for key, value in values.items() if value not in (None, ())}
    )
    # Whatever a library prints must not mix with the result.
    bars = terminal_progress(stage.name) if is_heard else nullcontext()
    with redirect_stdout(sys.stderr), bars, connected(scheduler) as cluster:
        result = run_stage(stage, options, cluster)
    if not is_heard:
        return 0
    if as_json:
        click.echo(json.dumps(result.as_json(), indent=2))
    elif result.summary:
        click.echo(result.summary)
    if result.error:
        click.echo(f"error: {result.error}", err=True)
    return int(result.error is not None)

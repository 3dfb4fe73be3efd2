"""The command. It holds no logic, and imports the rest only when it has work: help takes 0.2 s in place of 0.9."""

import gc
import inspect
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from auditor.errors import AuditorError, AuditorWarning, OptionError
from auditor.settings import read_settings
from auditor.study import OPTIONS
from auditor.version import VERSION
lazy from auditor import api, api_planning
lazy from auditor.api import Document
lazy from auditor.report.files import check_targets
lazy from auditor.report.terminal import matrix_text

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

type Command = Callable[..., None]
Source = Annotated[
    str, typer.Argument(metavar="TABLE_OR_STUDY.toml", help="A table, a study file, or - for standard input.")
]
Goal = Annotated[str | None, typer.Option(metavar="GOAL", help="covariance, mean, trend, treatment or contrast.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a script and its table even if they were edited.")
]


def _outputs(formats: str) -> Any:
    return typer.Option(
        "--output", "-o", metavar="FILE", help=f"Where to write; repeatable. The suffix picks the format: {formats}"
    )


def _type_on_command_line(option: Field[Any]) -> Any:
    if option.type is bool:
        return bool
    if option.default == ():
        return list[str]
    if option.metadata["metavar"] == "PERCENT":
        return str
    return float if float in get_args(option.type) else str


def with_study_options(command: Command) -> Command:
    """Give a command every field of `Study` as an option, passed on in ``**options``."""
    own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
    for field in OPTIONS.values():
        if about := field.metadata:
            kind = _type_on_command_line(field)
            option = typer.Option(
                f"--{field.name.replace('_', '-')}",
                metavar=about["metavar"] or None,
                help=about["help"],
                rich_help_panel=about["panel"],
                show_default=False,
            )
            own.append(
                inspect.Parameter(
                    field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
                )
            )
    command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return command


def say(text: str, *, error: bool = False) -> None:
    """Print text, without any control character that a table's labels might hold."""
    typer.echo("".join(c if c.isprintable() or c == "\n" else " " for c in text), err=error)


@contextmanager
def progress_bar() -> Iterator[Callable[[str], None]]:
    """Show the stage of the work on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield lambda stage: None
        return
    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage: bar.update(task, description=stage)


def deliver(
    work: Callable[[Callable[[str], None]], Document],
    suffixes: tuple[str, ...],
    outputs: list[Path],
    *,
    overwrite: bool = False,
) -> Document:
    """Check the targets, do the work, write the files and say what was found."""
    check_targets(outputs, suffixes, [])
    with progress_bar() as progress:
        result = work(progress)
        progress("Writing")
        summary = repr(result)
        written = result.save(*outputs, overwrite=overwrite)
    say(f"{summary}\n\n" + "\n".join(f"Wrote {path}" for path in written))
    return result


def _stem(source: str) -> str:
    return "table" if source == "-" else Path(Path(source).name.removesuffix(".gz")).stem


def _numbers(text: str, option: str, separator: str = ",") -> list[float]:
    try:
        return [float(part) for part in text.split(separator)]
    except ValueError as error:
        raise OptionError(f"{option} takes numbers separated by commas, such as 0,1,3,4.") from error


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"Design Auditor {VERSION}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Which covariance structures can a study's design support, before anything is fitted?"""


@app.command()
@with_study_options
def report(
    source: Source,
    output: Annotated[list[Path] | None, _outputs(".html .pdf .docx .json .R .py .sas, and .csv for a plan")] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Audit a design. With no roles given, they are inferred."""
    result = deliver(
        lambda progress: api.audit(source, progress=progress, **options),
        api.Result.suffixes,
        output or [Path(f"{_stem(source)}-audit.html")],
        overwrite=overwrite,
    )
    assert isinstance(result, api.Result)
    if result.study.report.strict and any(finding.severity == "problem" for finding in result.findings):
        raise typer.Exit(1)


@app.command()
@with_study_options
def example(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None,
    output: Annotated[list[Path] | None, _outputs("as for report")] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """List the bundled designs, or audit one."""
    if name is None:
        say("\n".join(f"{key:22}{read_settings(path, {})['title']}" for key, path in api.examples().items()))
    else:
        report(str(api.example_path(name)), output, overwrite, **options)


@app.command()
def matrix(
    model: Annotated[str, typer.Argument(help="Such as 'ou(variance=0.8, decay=0.3)'.")],
    times: Annotated[str | None, typer.Option(metavar="T,...", help="One time per observation.")] = None,
    locations: Annotated[
        str | None, typer.Option(metavar="X,... or X:Y,...", help="One location per observation.")
    ] = None,
) -> None:
    """Print a model's covariance matrix, with its checks."""
    at = None if times is None else _numbers(times, "--times")
    where = None if locations is None else [_numbers(place, "--locations", ":") for place in locations.split(",")]
    say(matrix_text(model, at, where))


@app.command()
@with_study_options
def init(
    table: Annotated[str, typer.Argument()], output: Annotated[Path | None, _outputs(".toml")] = None, **options: Any
) -> None:
    """Write a commented study file to edit."""
    path = api.init(table, output, **options)
    say(f"Wrote {path}. Check its roles, then run: auditor report {path}")


@app.command()
@with_study_options
def compare(
    sources: Annotated[list[str], typer.Argument(metavar="A B...", help="Two or more tables, study files or plans.")],
    output: Annotated[list[Path] | None, _outputs(".html .pdf .docx .json")] = None,
    aim: Goal = None,
    **options: Any,
) -> None:
    """Set designs side by side, under one model."""
    deliver(
        lambda progress: api_planning.compare(*sources, aim=aim, progress=progress, **options),
        api_planning.Compared.suffixes,
        output or [Path("comparison.html")],
    )


@app.command()
@with_study_options
def suggest(
    source: Source,
    add: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many visit times, years, sites, revisits or subjects. Without it: until estimable."
        ),
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="KIND", help="visits, years, sites, revisits or subjects.")] = None,
    aim: Goal = None,
    times: Annotated[str | None, typer.Option(metavar="T,...", help="The times that may be added.")] = None,
    candidates: Annotated[str | None, typer.Option(metavar="FILE", help="The locations that may be added.")] = None,
    output: Annotated[list[Path] | None, _outputs(".html .pdf .docx .json, and .csv for the improved design")] = None,
    **options: Any,
) -> None:
    """Find the additions that help a design most."""
    options |= {
        "add": add,
        "by": by,
        "aim": aim,
        "times": times and _numbers(times, "--times"),
        "candidates": candidates,
    }
    deliver(
        lambda progress: api_planning.suggest(source, progress=progress, **options),
        api_planning.Suggested.suffixes,
        output or [Path(f"{_stem(source)}-suggestion.html")],
    )


def _print_warnings() -> None:
    """Print our own warnings as plain sentences, whatever Python's filters say."""
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if isinstance(message, AuditorWarning):
            say(message.for_command, error=True)
        else:
            show_others(message, category, *place)

    warnings.simplefilter("always", AuditorWarning)
    warnings.showwarning = show  # type: ignore[assignment]


def main() -> None:
    """Run the command, turning a problem with the input into one message and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    _print_warnings()
    try:
        app(prog_name="auditor")
    except AuditorError as error:
        say(error.for_command, error=True)
        sys.exit(2)
    finally:
        # Python's last collection at exit would scan every imported object: 0.35 s of a 1.7 s report.
        gc.freeze()

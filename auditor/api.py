"""The Python face of the product."""

import html
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, Unpack

import pandas as pd

from auditor.errors import AuditorError, InputError, OptionError, nearest, warn
from auditor.fitters.scripts import SUFFIXES
from auditor.keywords import Options, Pathish, documented
from auditor.loader.load import Loaded, load
from auditor.loader.planned import drawn_table
from auditor.pipeline import Audit, AuditedDesign, Progress, no_progress, run
from auditor.planning.power import with_power
from auditor.report import stored, terminal
from auditor.report.files import check_targets, write_all
from auditor.report.script_files import check_nothing_is_lost, is_script, script_files
from auditor.report.study_file import study_text
from auditor.report.tables import tables, to_csv
from auditor.settings import NOT_FROM_FILES, make_study, read_settings
from auditor.study import FILES, OPTIONS, ROLES, Study
from auditor.templating import template_files, warn_of_unused_files
lazy from auditor.report.pages import audit_page, to_pdf
lazy from auditor.report.word import to_word


class Document:
    """A result that can be saved, and shows itself in a notebook."""

    suffixes: ClassVar[tuple[str, ...]] = (".html", ".pdf", ".docx", ".json")
    study: Study
    inputs: tuple[Path, ...]

    def html(self, *, for_word: bool = False) -> str:
        """Return the report as one self-contained page."""
        raise NotImplementedError

    def json(self) -> str:
        """Return the result as JSON."""
        raise NotImplementedError

    def _files(self, path: Path, page: Callable[[], str]) -> dict[Path, bytes]:
        if path.suffix.lower() == ".json":
            return {path: self.json().encode()}
        if path.suffix.lower() == ".docx":
            return {path: to_word(self.html(for_word=True), self.study.report.paper)}
        return {path: to_pdf(page()) if path.suffix.lower() == ".pdf" else page().encode()}

    def save(self, *paths: Pathish, overwrite: bool = False) -> list[Path]:
        """Write files in the formats that their suffixes name; return all that were written.

        A script or its table is replaced only if it is as we wrote it, or with ``overwrite``. An input never is.
        """
        targets = [Path(path) for path in paths]
        check_targets(targets, self.suffixes, self.inputs)
        page, contents = cache(self.html), dict[Path, bytes]()
        for path in targets:
            contents |= self._files(path, page)
        check_targets(contents, (*self.suffixes, ".csv"), (*self.inputs, *template_files(self.study.report.templates)))
        if not overwrite:
            check_nothing_is_lost(contents)
        write_all(contents)
        return list(contents)

    def _repr_html_(self) -> str:
        frame = 'sandbox title="Design audit" style="width:100%;height:46rem;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html())}"></iframe>'


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Audit, Document):
    """An `Audit` that can be saved and displayed."""

    suffixes = (*Document.suffixes, *SUFFIXES, ".csv")

    study: Study = field(compare=False)
    inputs: tuple[Path, ...] = field(default=(), compare=False)
    audited: AuditedDesign | None = field(default=None, compare=False)
    loaded: Loaded | None = field(default=None, compare=False)

    @cached_property
    def audit(self) -> Audit:
        """The plain data."""
        return Audit(**{f.name: getattr(self, f.name) for f in fields(Audit)})

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the audit, by name."""
        with self._displaying():
            return tables(self)

    @contextmanager
    def _displaying(self) -> Iterator[None]:
        """Blame a failure on a stored audit: its types are checked when it opens, but not how its parts agree."""
        try:
            yield
        except Exception as error:
            if self.audited or isinstance(error, AuditorError):
                raise
            raise InputError(
                f"{self.study.source.table} cannot be displayed, because parts of it are missing or were changed "
                f"({error}). Audit its table again."
            ) from error

    def html(self, *, for_word: bool = False) -> str:
        with self._displaying():
            return audit_page(self.audit, self.study, for_word=for_word)

    def _files(self, path: Path, page: Callable[[], str]) -> dict[Path, bytes]:
        if path.suffix.lower() == ".csv":
            if not (self.loaded and self.study.source.plan):
                raise OptionError(
                    "Only a plan is written as CSV. For a table's analysis file, write a script with --outcome."
                )
            return {path: to_csv(drawn_table(self.study).written_out())}
        if not is_script(path):
            return super()._files(path, page)
        if not (self.audited and self.loaded):
            raise OptionError("A script needs the table. Audit that, not a stored audit.")
        return script_files(path, self.audited, self.loaded)

    def json(self) -> str:
        return stored.to_json(self.audit).decode()

    def __repr__(self) -> str:
        with self._displaying():
            return terminal.summary(self)


def resolve(source: Any, options: Mapping[str, Any]) -> tuple[Study, Any, tuple[Path, ...]]:
    """Return the study that a source and options describe, any frame, and the files that it reads."""
    given = {key: value for key, value in options.items() if value is not None}
    if isinstance(source, Mapping):
        study, frame, own = make_study({**source, **given}), None, list[Any]()
    elif not isinstance(source, str | os.PathLike):
        study, frame, own = make_study(given), source, []
    elif Path(source).suffix.lower() == ".toml":
        study, frame, own = make_study(read_settings(Path(source), given)), None, [source]
    else:
        study, frame, own = make_study(given | {"table": source}), None, []
    warn_of_unused_files(study.report.templates)
    paths = (*own, *(study.option(key) for key in FILES), study.source.plan.locations if study.source.plan else None)
    return study, frame, tuple(Path(path).absolute() for path in paths if path)


@documented
def audit(source: Any, *, progress: Progress = no_progress, **options: Unpack[Options]) -> Result:
    """Audit a design.

    Parameters
    ----------
    source
        A table's path, a study file or its settings as a dict, a stored JSON audit, or a pandas, Polars or Arrow table.
    progress
        Called with the name of each stage as it starts.
    **options
        Any setting of a study file. They take precedence over the file's own.

    Examples
    --------
    >>> visits = pd.DataFrame({"id": [1, 1, 1, 2, 2, 2], "day": [1, 4, 10] * 2})
    >>> audit(visits, subject="id", time="day").time.gaps.median
    4.5
    """
    study, frame, inputs = resolve(source, options)
    if study.source.table and study.source.table.lower().endswith(".json"):
        return _reopened(study, inputs)
    progress("Reading")
    loaded = load(study, frame)
    audited = run(loaded.design, loaded.study, progress)
    found = with_power(audited)
    return Result(**vars(found), study=loaded.study, inputs=inputs, audited=audited, loaded=loaded)


def _reopened(study: Study, inputs: tuple[Path, ...]) -> Result:
    assert study.source.table
    about_report = {name for name, about in OPTIONS.items() if about.metadata.get("panel") == "Report"} - {"identify"}
    if other := set(study.settings()) - about_report - {"table"}:
        raise OptionError(f"A stored audit can only be displayed. To change {min(other)}, audit its table again.")
    return Result(**vars(stored.from_json(Path(study.source.table))), study=study, inputs=inputs)


def examples() -> dict[str, Path]:
    """Return the study file of each bundled design, by name."""
    folder = Path(str(resources.files("auditor_examples")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def example_path(name: str) -> Path:
    """Return the study file of one bundled design."""
    if name not in (bundled := examples()):
        raise OptionError(f'There is no example "{name}". {nearest(name, bundled)}')
    return bundled[name]


@documented
def example(name: str, **options: Unpack[Options]) -> Result:
    """Audit a bundled design."""
    return audit(example_path(name), **options)


@documented
def init(table: Pathish, output: Pathish | None = None, **options: Unpack[Options]) -> Path:
    """Write a commented study file for a table, with its roles inferred unless given. Return its path."""
    study, _, inputs = resolve(table, options)
    target = Path(output or f"{Path(table).name.split('.')[0]}.toml")
    if study.source.table == "-":
        raise OptionError("A study file must name its table, so init cannot read standard input.")
    check_targets([target], [".toml"], inputs)
    if target.exists():
        raise OptionError(
            f"{target} already exists, and may hold your edits. Remove it, or choose another name with -o."
        )
    loaded = load(study)
    for key in NOT_FROM_FILES:
        if study.option(key):
            warn(f"A study file cannot hold {key}. Add --{key} each time that you use it.")
    found = {} if study.has_roles else {role: loaded.study.option(role) for role in (*ROLES, "nested")}
    write_all(
        {
            target: study_text(
                study.with_options(**found), loaded.design.reading.notes, target.absolute().parent
            ).encode()
        }
    )
    return target

"""Find and fill templates: ours, or the user's own of the same name, which run in a sandbox."""

import traceback
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from auditor.errors import OptionError, nearest, warn

_SUFFIXES = (".html", ".css", ".jinja")

type Filters = Mapping[str, Callable[..., Any]]

# A user's template may read attributes only of objects from these packages. A path, an array or a
# data frame has methods that write files or evaluate text, and Jinja's sandbox alone allows them.
_READABLE_PACKAGES = ("auditor", "builtins", "jinja2", "markupsafe")


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Compiled templates, kept in Jinja's private temporary folder. That saves 0.15 s of a 1.5 s report.

    A full or read-only folder only loses the saving.
    """

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _compiled() -> jinja2.BytecodeCache | None:
    with suppress(OSError, RuntimeError):
        return _Compiled(pattern="design-auditor-%s.cache")
    return None


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        package = type(obj).__module__.partition(".")[0]
        return package in _READABLE_PACKAGES and super().is_safe_attribute(obj, attr, value)


class _UserLoader(jinja2.FileSystemLoader):
    """Loads from the user's folder, remembering which files it opened. A stylesheet is plain text."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, encoding="utf-8-sig")
        self.opened: set[Path] = set()

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        source, filename, is_current = super().get_source(environment, template)
        self.opened.add(Path(filename))
        return source, filename, is_current

    def load(
        self, environment: jinja2.Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> jinja2.Template:
        if not name.lower().endswith(".css"):
            return super().load(environment, name, globals)
        # To CSS, "<\/" is the same as "</", but it cannot close the page's style element.
        stylesheet = self.get_source(environment, name)[0].replace("</", "<\\/")
        literal = nodes.Template([nodes.Output([nodes.TemplateData(stylesheet)])])
        literal.set_lineno(1)
        return environment.from_string(literal)


def _our_loader() -> jinja2.PackageLoader:
    return jinja2.PackageLoader("auditor_templates", "")


@lru_cache(maxsize=16)
def _user_loader(folder: Path) -> _UserLoader:
    return _UserLoader(folder)


def _environment(kind: type[jinja2.Environment], loader: jinja2.BaseLoader, filters: Filters) -> jinja2.Environment:
    environment = kind(
        loader=loader,
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment


@lru_cache(maxsize=4)
def _our_environment(filters: tuple[tuple[str, Callable[..., Any]], ...]) -> jinja2.Environment:
    environment = _environment(jinja2.Environment, _our_loader(), dict(filters))
    environment.bytecode_cache = _compiled()
    return environment


def fill(template: str, folder: str | None, filters: Filters, **context: Any) -> str:
    """Render a template, looking for it and for those that it includes in ``folder`` first."""
    if folder is None:
        return _our_environment(tuple(filters.items())).get_template(template).render(**context)
    if not Path(folder).is_dir():
        raise OptionError(f"--templates: {folder} is not a folder.")
    own = _user_loader(Path(folder).absolute())
    sandbox = _environment(_Sandbox, jinja2.ChoiceLoader([own, _our_loader()]), filters)
    try:
        return sandbox.get_template(template).render(**context)
    except Exception as error:
        # A template is a small program, so it can fail in any way.
        raise OptionError(f"A template in {folder} cannot be used: {_place(error, own)}{error}") from error


def _place(error: Exception, loader: _UserLoader) -> str:
    """Return the last line of a user's template on the way to an error. Jinja puts such lines in the traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) in loader.opened]
    return f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: " if frames else ""


def template_files(folder: str | None) -> list[Path]:
    """Return the user's files that replace one of our templates, or that a template has included."""
    if folder is None:
        return []
    home = Path(folder).absolute()
    replacing = [home / name for name in _ours()]
    return [path for path in (*replacing, *_user_loader(home).opened) if path.is_file()]


def warn_of_unused_files(folder: str | None) -> None:
    """Name the templates and stylesheets in a user's folder that replace none of ours, and that no other includes."""
    if folder is None or not Path(folder).is_dir():
        return
    home, ours = Path(folder), [*_ours(), "custom.css"]
    files = sorted(path for pattern in ("*", "*/*") for path in home.glob(pattern) if path.suffix in _SUFFIXES)
    own = {path.relative_to(home).as_posix(): path for path in files if path.is_file()}
    text = "".join(path.read_text("utf-8", "replace") for path in own.values() if path.suffix != ".css")
    for name in own:
        if name not in ours and f'"{name}"' not in text and f"'{name}'" not in text:
            warn(f'{folder} holds "{name}", which replaces none of our templates. {nearest(name, ours)}')


def _ours() -> list[str]:
    return [name for name in _our_loader().list_templates() if name.endswith(_SUFFIXES)]

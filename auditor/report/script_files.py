"""A model script, and the tables that it reads from beside it.

Users edit both. So a script's last line holds a checksum of the text above it and of each of its
tables, and a file is replaced only while it still matches.
"""

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from auditor.errors import OutputError
from auditor.fitters.data import TABLES
from auditor.fitters.scripts import SUFFIXES, script
from auditor.loader.load import Loaded
from auditor.loader.outcome import read_outcome
from auditor.pipeline import AuditedDesign

_STAMP = "Checksums, so that Design Auditor never replaces your edits:"
_WAY_ON = "Choose another name, move it away, or add --overwrite to replace it."


def script_files(path: Path, audited: AuditedDesign, loaded: Loaded) -> dict[Path, bytes]:
    """Return the script and, if there is an outcome, its tables."""
    job = audited.job()
    text = script(job, [role for role, _ in audited.models], suffix=path.suffix, data=path.stem).text or ""
    tables = {}
    if loaded.study.roles.outcome:
        frames = job.table.frames(read_outcome(loaded.outcome, loaded.design, loaded.study))
        for name, frame in frames.items():
            tables[name] = frame.to_csv(index=False, float_format="%.15g", lineterminator="\n").encode()
    body = text.rstrip("\n").encode() + b"\n\n"
    sums = " ".join(f"{name}={_checksum(data)}" for name, data in {"script": body, **tables}.items())
    stamp = f"/* {_STAMP} {sums} */\n" if path.suffix.lower() == ".sas" else f"# {_STAMP} {sums}\n"
    return {path: body + stamp.encode()} | {_table_path(path, name): data for name, data in tables.items()}


def is_script(path: Path) -> bool:
    """Say whether a file's suffix is that of a model script."""
    return path.suffix.lower() in map(str.lower, SUFFIXES)


def check_nothing_is_lost(contents: Mapping[Path, bytes]) -> None:
    """Refuse to replace a script or table that is not as we wrote it, or to change the rows that a script reads."""
    scripts = [path for path in contents if is_script(path)]
    try:
        for path in scripts:
            if path.exists() and not _is_as_written(path):
                raise OutputError(f"{path} exists and may hold your edits. {_WAY_ON}")
            data = _table_path(path, "data")
            if data.is_file() and data not in contents:
                raise OutputError(
                    f"{path} would read {data}, which is left from another audit. Add --outcome to write that "
                    "table anew, choose another name, or add --overwrite to write the script alone."
                )
        for path, new in contents.items():
            if path.is_file() and (name := _table_name(path)):
                _check_table(path, name, new, scripts)
    except OSError as error:
        raise OutputError(f"Cannot check {error.filename} for edits: {error.strerror}.") from error


def _table_name(path: Path) -> str | None:
    return next((name for name in TABLES if path.name.endswith(f"-{name}.csv")), None)


def _check_table(table: Path, name: str, new: bytes, rewritten: Collection[Path]) -> None:
    present = _checksum(table.read_bytes())
    if present == _checksum(new):
        return
    readers = [path for path in table.parent.iterdir() if is_script(path) and _reads(path, name, table, present)]
    for reader in readers:
        if not any(path.exists() and reader.samefile(path) for path in rewritten):
            raise OutputError(
                f"{reader} reads {table}, whose rows would change. Choose another name, or add --overwrite."
            )
    named_by_user = not any(_table_path(path, name) == table for path in rewritten)
    if not (named_by_user or any(_stamped(reader)[1].get(name) == present for reader in readers)):
        raise OutputError(f"{table} exists and may hold your edits. {_WAY_ON}")


def _reads(script_path: Path, name: str, table: Path, checksum: str) -> bool:
    """Say whether a table is a script's own or, as with a copy of that script, is named in it beside its checksum."""
    if not script_path.is_file():
        return False
    own = _table_path(script_path, name)
    if own.exists() and own.samefile(table):
        return True
    text = script_path.read_bytes()
    return (
        re.search(rb"[\"']%s[\"']" % re.escape(os.fsencode(table.name)), text) is not None and checksum.encode() in text
    )


def _table_path(script_path: Path, name: str) -> Path:
    return script_path.with_name(f"{script_path.stem}-{name}.csv")


def _checksum(data: bytes) -> str:
    """Return a short hash that ignores line endings, which Git and editors change unasked."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _stamped(path: Path) -> tuple[bytes, dict[str, str]]:
    """Return a script without its last line, and the checksums in that line if it is untouched."""
    data = path.read_bytes()
    stamp = re.search(rb"(?:#|/\*) %s((?: \w+=\w+)+)(?: \*/)?\s*\Z" % _STAMP.encode(), data)
    if stamp is None:
        return data, {}
    return data[: stamp.start()], dict(item.split("=") for item in stamp[1].decode().split())


def _is_as_written(path: Path) -> bool:
    body, sums = _stamped(path)
    return not body or sums.get("script") == _checksum(body)

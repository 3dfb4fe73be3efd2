"""The audit as JSON, and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from auditor.errors import InputError
from auditor.pipeline import Audit
from auditor.version import SCHEMA_VERSION


class _Stamp(msgspec.Struct):
    schema_version: int


def to_json(result: object) -> bytes:
    """Return a result as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(result, enc_hook=lambda scalar: scalar.item()), indent=1) + b"\n"


def from_json(path: Path) -> Audit:
    """Return a stored audit."""
    try:
        data = path.read_bytes()
        if msgspec.json.decode(data, type=_Stamp).schema_version > SCHEMA_VERSION:
            raise InputError(f"{path.name} is in a newer format than this release reads. Upgrade Design Auditor.")
        return _with_treatments(msgspec.json.decode(data, type=Audit))
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path.name} is not a stored audit: {error}. To audit a table, save it as CSV.") from error


def _with_treatments(audit: Audit) -> Audit:
    """List the one treatment of an audit that was stored without ``roles.treatments``."""
    roles = audit.roles
    if roles.treatment and not roles.treatments:
        return replace(audit, roles=replace(roles, treatments=(roles.treatment,)))
    return audit


def schema() -> dict[str, Any]:
    """Return the JSON Schema of an audit."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Audit)}

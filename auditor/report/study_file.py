"""Write a study file for its owner to edit."""

import os
from pathlib import Path

import tomli_w

from auditor.settings import NOT_FROM_FILES
from auditor.study import FILES, OPTIONS, Study
from auditor.version import STUDY_VERSION

_BLANKS = {"": "true", "TIME": "3", "P": "0.5", "MEAN": "5", "SD": "1", "1|2": "2"}


def study_text(study: Study, notes: tuple[str, ...], folder: Path) -> str:
    """Return the study's settings with a comment on each, and the unset ones commented out."""
    settings = {
        key: Path(os.path.relpath(value, folder)).as_posix() if key in FILES else value
        for key, value in study.settings().items()
    }
    lines = ["# A Design Auditor study file. Paths are taken from this file's folder."]
    lines += [f"# {' '.join(''.join(c if c.isprintable() else ' ' for c in note).split())}" for note in notes]
    lines += ["", tomli_w.dumps({"format_version": STUDY_VERSION, "table": settings["table"]}).rstrip()]
    panel = None
    for option in OPTIONS.values():
        if not (about := option.metadata) or option.name in NOT_FROM_FILES:
            continue
        if about["panel"] != panel:
            panel = about["panel"]
            lines += ["", f"# ---- {panel} ----"]
        blank = _BLANKS.get(
            about["metavar"], f'["{about["metavar"]}"]' if option.default == () else f'"{about["metavar"]}"'
        )
        setting = (
            tomli_w.dumps({option.name: settings[option.name]}).rstrip()
            if option.name in settings
            else f"# {option.name} = {blank}"
        )
        lines.append(f"{setting}  # {about['help']}")
    return "\n".join(lines) + "\n"

"""Fonts for figures that become bitmaps, where the reader's own fonts cannot fill in."""

from functools import lru_cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from auditor.errors import warn
from auditor.wording import printable

OUR_FONT = "DejaVu Sans"


def use_fonts_that_have_the_text(figure: Figure) -> None:
    """Follow our font with installed ones, wherever a label has characters that ours lacks."""
    ours = FT2Font(font_manager.findfont(OUR_FONT))
    for text in figure.findobj(Text):
        label = printable(text.get_text())
        text.set_text(label)
        if lacking := frozenset(c for c in label if not c.isspace() and not ours.get_char_index(ord(c))):
            text.set_fontfamily([OUR_FONT, *_families_with(lacking)])


@lru_cache(maxsize=64)
def _families_with(characters: frozenset[str]) -> tuple[str, ...]:
    families, lacking = [], set(characters)
    # Matplotlib's own list of fonts is made once, and misses any that were installed later.
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
            supplied = {c for c in lacking if font.get_char_index(ord(c))}
            if supplied:
                font_manager.fontManager.addfont(path)
        except OSError, RuntimeError:
            # The font is damaged, or holds only bitmaps.
            continue
        if supplied:
            families.append(font.family_name)
            lacking -= supplied
        if not lacking:
            return tuple(families)
    warn(
        f"No installed font has {''.join(sorted(lacking))[:20]}, so the Word figures show boxes there. "
        "Install one that does, such as a Noto Sans font."
    )
    return tuple(families)

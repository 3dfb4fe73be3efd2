import io
import warnings

import docx
import numpy as np
from matplotlib import font_manager, image
from matplotlib.colors import to_rgb
from matplotlib.ft2font import FT2Font

import auditor
from auditor.report.figures.canvas import BLUE, Drawing, finish, panel, style

from support import need


def test_every_visit_time_is_drawn(tmp_path):
    result = auditor.example("regular_trial", treatment=[], no_forecast=True)
    result.save(tmp_path / "r.docx")
    document = docx.Document(tmp_path / "r.docx")
    first = document.inline_shapes[0]._inline.graphic.graphicData.pic.blipFill.blip.embed
    pixels = image.imread(io.BytesIO(document.part.related_parts[first].blob))[:, :, :3]
    marked = (np.abs(pixels - to_rgb(BLUE)).max(axis=2) < 0.1).sum(axis=0) > 30
    assert (np.diff(marked.astype(int)) == 1).sum() == result.counts.times


def test_chinese_names_are_drawn_in_a_font_that_has_them():
    fonts = (path for path in font_manager.findSystemFonts() if "emoji" not in path.lower())
    need(any(FT2Font(path).get_char_index(ord("医")) for path in fonts), "A Chinese font")
    with style(), warnings.catch_warnings(action="error"):
        drawn = {finish(Drawing(panel(name, "n"), "", ""), raster=True).src for name in ("医院", "病人")}
    assert len(drawn) == 2

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditor.errors import ModelError
from auditor.notation.terms import parse_terms


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a term"),
        ("ou +", "Cannot read"),
        ("residul", 'Did you mean "residual"'),
        ("ou(decya=1)", 'Did you mean "decay"'),
        ("ou(decay=-1)", "positive"),
        ("ou(decay=1/0)", "must be a number"),
        ("ou(0.3)", "Name each value"),
        ("ou + ou", "twice"),
        ("slope + subject", "already holds"),
        ("group", "needs its column"),
        ("ou(decay=print(1))", "must be a number"),
        ("(" * 50 + "ou" + ")" * 50, "deeper"),
        ("ou + " * 2000, "longer than the limit"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ModelError, match=message):
        parse_terms(text)


PIECES = [
    "ou",
    "group",
    "ar1",
    "(",
    ")",
    "+",
    "-",
    "/",
    "=",
    ",",
    "decay",
    "rho",
    "1",
    "1e999",
    '"a\\"b"',
    "True",
    "\0",
    "|",
    "*",
    " ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=20))
def test_any_text_is_refused_or_survives_a_round_trip(text):
    model = None
    with contextlib.suppress(ModelError):
        model = parse_terms(text)
    assert model is None or str(parse_terms(str(model))) == str(model)

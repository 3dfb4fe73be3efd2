"""Let rdata step over the objects that it cannot parse, so that a saved function or model spoils no data frame.

The layout of each object is that of ``ReadItem`` and ``ReadBC`` in R's ``serialize.c``.
"""

import re
import struct
from functools import cache
from typing import Any

from rdata import parser
from rdata.parser._parser import DEFAULT_ALTREP_MAP, parse_r_object_info
from rdata.parser._xdr import ParserXDR

_LIST, _LANGUAGE, _BYTECODE, _WEAK_REFERENCE, _RAW = 2, 6, 21, 23, 24
_LIST_WITH_ATTRIBUTES, _LANGUAGE_WITH_ATTRIBUTES, _REPEAT, _DEFINITION = 239, 240, 243, 244
_PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND, _NULL = 247, 248, 250, 252, 254
_SKIPPED = (_BYTECODE, _WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND)
_CODE_PAIRS = (_LIST, _LANGUAGE, _LIST_WITH_ATTRIBUTES, _LANGUAGE_WITH_ATTRIBUTES, _DEFINITION)
_HAS_ATTRIBUTES = 1 << 9
_STRING, _FLAGS_AND_LENGTH = 9, struct.Struct(">ii")


def parse(data: bytes, extension: str) -> Any:
    """Return the tree of objects in an unpacked R file."""
    binary = re.match(rb"(?:RDX[23]\n)?X\n", data)
    if binary is None:
        return parser.parse_data(data, extension=extension).object
    body = memoryview(data)[binary.end() :]
    skipping = _SkippingParser(body, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
    parsed = skipping.parse_all()
    skipping.check_complete()
    return parsed.object


class _SkippingParser(ParserXDR):  # type: ignore[misc]
    def parse_int(self) -> int:
        word = self.file.read(4)
        if len(word) < 4:
            raise EOFError("it ends too soon")
        return int.from_bytes(word, "big", signed=True)

    def parse_R_object(self, reference_list: list[Any] | None = None, *_: Any, **__: Any) -> Any:
        references = [] if reference_list is None else reference_list
        flags = self.parse_int()
        kind = flags & 0xFF
        if kind not in _SKIPPED:
            self.file.seek(-4, 1)
            return super().parse_R_object(references)
        nothing = parser.RObject(info=parse_r_object_info(_NULL), value=None, attributes=None)
        if kind == _BYTECODE:
            self.parse_int()
            self._skip_bytecode(references)
        elif kind == _RAW:
            self.file.read(self.parse_int())
        elif kind in (_PERSISTENT, _PACKAGE):
            self.parse_int()
            self._parse_vector_value(references)
        if kind in (_WEAK_REFERENCE, _PERSISTENT, _PACKAGE):
            references.append(nothing)
        if flags & _HAS_ATTRIBUTES:
            self.parse_R_object(references)
        return nothing

    def _parse_vector_value(self, reference_list: list[Any] | None, *_: Any) -> list[Any]:
        """Read a vector's elements. Equal strings share one object: rdata's own loop takes ten times as long."""
        info_of = cache(parse_r_object_info)

        @cache
        def string(flags: int, text: bytes | None) -> Any:
            return parser.RObject(info=info_of(flags), value=text, attributes=None)

        elements, read = [], self.file.read
        for _element in range(self.parse_int()):
            start = read(_FLAGS_AND_LENGTH.size)
            if len(start) == _FLAGS_AND_LENGTH.size:
                flags, length = _FLAGS_AND_LENGTH.unpack(start)
                if flags & (0xFF | _HAS_ATTRIBUTES) == _STRING:
                    elements.append(string(flags, None if length < 0 else read(length)))
                    continue
            self.file.seek(-len(start), 1)
            elements.append(self.parse_R_object(reference_list))
        return elements

    def _skip_bytecode(self, references: list[Any]) -> None:
        self.parse_R_object(references)
        for _ in range(self.parse_int()):
            kind = self.parse_int()
            if kind == _BYTECODE:
                self._skip_bytecode(references)
            else:
                self._skip_constant(kind, references)

    def _skip_constant(self, kind: int, references: list[Any]) -> None:
        while kind in _CODE_PAIRS:
            if kind == _DEFINITION:
                self.parse_int()
                kind = self.parse_int()
            if kind in (_LIST_WITH_ATTRIBUTES, _LANGUAGE_WITH_ATTRIBUTES):
                self.parse_R_object(references)
            # The tag, the head and then the tail.
            self.parse_R_object(references)
            self._skip_constant(self.parse_int(), references)
            kind = self.parse_int()
        if kind == _REPEAT:
            self.parse_int()
        else:
            self.parse_R_object(references)

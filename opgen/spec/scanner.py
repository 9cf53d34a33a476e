"""PyYAML's pure Python parser, taught that a tab separates as a space does, as YAML allows.

A tab still cannot indent, and inside text it stays a tab.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

BREAKS = "\n\r\x85\u2028\u2029"

# A line's text after its indentation, or else a blank line that starts with a tab.
_SEPARATING = re.compile(rf"[^ \t{BREAKS}][^{BREAKS}]*|(?<![^{BREAKS}])\t[ \t]*(?![^{BREAKS}])")
_UNESCAPED_TAB = re.compile(r"(?<!\\)\t")
_BLANKS = re.compile(r"[ \t]*")


class Parser(yaml.BaseLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        # The scanner decides by looking at `buffer`, and copies text through `prefix`.
        self._original = f"{text}\0"
        self.buffer = _SEPARATING.sub(lambda it: _UNESCAPED_TAB.sub(" ", it[0]), text) + "\0"
        self._settled: object = None

    def need_more_tokens(self) -> bool:
        """The parser asks several times about each token, and the answer takes a search."""
        if self.tokens and self.tokens[0] is self._settled:
            return False
        needs_more = bool(super().need_more_tokens())
        self._settled = None if needs_more or not self.tokens else self.tokens[0]
        return needs_more

    def forward(self, length: int = 1) -> None:
        """Within a line, there is no need to look at each character."""
        if self.buffer[self.pointer : self.pointer + length].isprintable():
            self.pointer += length
            self.index += length
            self.column += length
        else:
            super().forward(length)

    def written(self, event: Any) -> str:
        return self._original[event.start_mark.index : event.end_mark.index]

    def prefix(self, length: int = 1) -> str:
        return self._original[self.pointer : self.pointer + length]

    def scan_to_next_token(self) -> None:
        """Also passes tabs that indent nothing: inside brackets, or before a comment or no text."""
        while True:
            super().scan_to_next_token()
            blanks = _BLANKS.match(self._original, self.pointer)
            assert blanks is not None
            if not (
                blanks[0] and (self.flow_level or self._original[blanks.end()] in f"#\0{BREAKS}")
            ):
                return
            self.forward(len(blanks[0]))

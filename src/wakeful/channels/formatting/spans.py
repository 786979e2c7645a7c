"""Markdown as a flat run of marked text, which can be cut anywhere and still be written with balanced markup."""

import re
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

Style = Literal["bold", "italic", "strike", "code", "block", "link", "quote"]
STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike", "heading": "bold", "blockquote": "quote"}
BLOCK_STARTS = {
    *(f"{name}_open" for name in ("paragraph", "heading", "blockquote", "bullet_list", "ordered_list", "list_item")),
    *("fence", "code_block", "hr", "table_open"),
}

# Raw HTML stays text. An image stays a link, so that opening a message fetches nothing that a model chose.
PARSER = MarkdownIt("js-default", {"breaks": True}).disable("image")


class Mark(NamedTuple):
    style: Style
    # A link's address, or a code block's language.
    detail: str = ""


class Span(NamedTuple):
    text: str
    # The outermost first, and no style twice.
    marks: tuple[Mark, ...] = ()


def read_markdown(source: str, longest_link: int) -> list[Span]:
    """An address longer than `longest_link` is spelled out after its label, where it can be cut like other text."""
    reader = _Reader(source.split("\n"), longest_link)
    in_table = False
    for token in PARSER.parse(source):
        if not in_table:
            reader.block(token)
        if token.tag == "table":
            in_table = token.nesting > 0
    return reader.spans


class _Reader:
    def __init__(self, lines: list[str], longest_link: int) -> None:
        self.spans: list[Span] = []
        self._lines, self._longest_link = lines, longest_link
        self._open: list[Mark] = []
        self._list_depth = 0
        # Whether the next block goes on from here, as the first one in a list item or a quote does.
        self._goes_on = True
        self._link_address, self._link_start = "", 0

    def block(self, token: Token) -> None:
        if token.type in BLOCK_STARTS and not self._goes_on:
            self._add("\n" if self._list_depth else "\n\n")
            self._goes_on = True
        match token.type:
            case "inline":
                for child in token.children or ():
                    self._inline(child)
                self._goes_on = False
            case "bullet_list_open" | "ordered_list_open" | "bullet_list_close" | "ordered_list_close":
                self._list_depth += token.nesting
            case "list_item_open":
                self._add("  " * (self._list_depth - 1) + (f"{token.info}. " if token.info else "• "))
            case "list_item_close":
                self._goes_on = False
            case "fence" | "code_block":
                self._code_block(token.content, token.info.strip())
            case "table_open" if token.map:
                # No chat has tables, but the columns line up in a fixed-width font.
                self._code_block("\n".join(self._lines[slice(*token.map)]), "")
            case "hr":
                self._add("———")
                self._goes_on = False
            case _:
                self._style(token)

    def _inline(self, token: Token) -> None:
        match token.type:
            case "text":
                self._add(token.content)
            case "softbreak" | "hardbreak":
                self._add("\n" + "  " * self._list_depth)
            case "code_inline":
                self._add(token.content, Mark("code"))
            case "link_open":
                self._link_address, self._link_start = str(token.attrs["href"]), len(self.spans)
            case "link_close":
                self._end_link()
            case _:
                self._style(token)

    def _style(self, token: Token) -> None:
        if style := STYLES.get(token.type.rpartition("_")[0]):
            if token.nesting > 0:
                self._open.append(Mark(style))
            else:
                self._open.pop()

    def _end_link(self) -> None:
        address, label = self._link_address, self.spans[self._link_start :]
        words = "".join(span.text for span in label)
        if address.removeprefix("mailto:") in (words, ""):
            return
        if words.strip() and re.match(r"https?://\w", address) and len(address) <= self._longest_link:
            self.spans[self._link_start :] = []
            self._add(words.replace("\n", " "), Mark("link", address))
        else:
            self._add(f" ({address})")

    def _code_block(self, code: str, info: str) -> None:
        if self.spans and not self.spans[-1].text.endswith("\n"):
            self._add("\n")
        if not re.fullmatch(r"[A-Za-z0-9+#-]{0,16}", info):
            code, info = f"{info}\n{code}", ""
        self._add(code.rstrip("\n"), Mark("block", info))
        self._goes_on = False

    def _add(self, text: str, *marks: Mark) -> None:
        if text:
            self.spans.append(Span(text, (*dict.fromkeys(self._open), *marks)))

"""How each family of services writes marked text."""

import html
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from wakeful.channels.formatting.mentions import INVISIBLE, WEB_ADDRESS
from wakeful.channels.formatting.spans import Mark, Span, Style

# From what is inside a mark, already written, and the mark's detail.
Wrap = Callable[[str, str], str]


@dataclass(frozen=True)
class Dialect:
    escape: Callable[[str], str]
    escape_code: Callable[[str], str]
    # A style that is not here is left out.
    wraps: Mapping[Style, Wrap]
    # Goes round a whole message.
    frame: str = "{}"

    def write(self, spans: Iterable[Span], depth: int = 0) -> str:
        groups = groupby(spans, lambda span: span.marks[depth] if depth < len(span.marks) else None)
        return "".join(self._marked(mark, list(group), depth) for mark, group in groups)

    def _marked(self, mark: Mark | None, spans: list[Span], depth: int) -> str:
        text = "".join(span.text for span in spans)
        # No chat has a way to write a backtick in inline code.
        if mark is None or (mark.style == "code" and "`" in text):
            return self.escape(text)
        inside = self.escape_code(text) if mark.style in ("code", "block") else self.write(spans, depth + 1)
        wrap = self.wraps.get(mark.style)
        return wrap(inside, mark.detail) if wrap and text.strip() else inside


def _between(sign: str) -> Wrap:
    # A sign counts only next to a word, and in some chats only within one line.
    return lambda inside, _: re.sub(r"\S(.*\S)?", lambda line: sign + line[0] + sign, inside)


def _tag(name: str) -> Wrap:
    return lambda inside, _: f"<{name}>{inside}</{name}>"


def _fence(code: str, language: str) -> str:
    unfenced = re.sub(r"(?<=`)(?=``)|(?<=``)(?=`)", INVISIBLE, code.strip("\n"))
    return f"```{language}\n{unfenced}\n```"


def _quote(inside: str, _: str) -> str:
    return "> " + inside.strip("\n").replace("\n", "\n> ")


def _escape_markdown(text: str) -> str:
    # A backslash would become part of an address, and an underscore within a word needs none.
    harmless = rf"{WEB_ADDRESS}|(?<=[^\W_])_(?=[^\W_])"
    signs = rf"(?P<harmless>{harmless})|[\\`*_~|<\[\]]|&(?=#?\w+;)|^(?P<indent> *)(?P<opener>[#>+=-])"

    def escaped(found: re.Match[str]) -> str:
        return found["harmless"] or f"{found['indent'] or ''}\\{found['opener'] or found[0]}"

    return re.sub(signs, escaped, text, flags=re.M)


def _markdown_link(label: str, address: str) -> str:
    return f"[{label}]({address.replace('(', '%28').replace(')', '%29')})"


_escape_html = partial(html.escape, quote=False)

PLAIN = Dialect(str, str, {"quote": _quote})

CHAT_MARKDOWN = Dialect(
    _escape_markdown,
    str,
    {
        "bold": _between("**"),
        "italic": _between("*"),
        "strike": _between("~~"),
        "code": _between("`"),
        "block": _fence,
        "link": _markdown_link,
        "quote": _quote,
    },
)

# Outside a chat, a line ends only after two spaces.
MARKDOWN = Dialect(lambda text: re.sub(r"(?<!\n)\n(?!\n)", "  \n", _escape_markdown(text)), str, CHAT_MARKDOWN.wraps)

SLACK = Dialect(
    _escape_html,
    _escape_html,
    {
        "bold": _between("*"),
        "italic": _between("_"),
        "strike": _between("~"),
        "code": _between("`"),
        "block": lambda code, _: _fence(code, ""),
        "link": lambda label, address: f"<{_escape_html(address)}|{label}>",
        "quote": _quote,
    },
)

# The few tags that Telegram takes, where a line ends at a newline.
CHAT_HTML = Dialect(
    _escape_html,
    _escape_html,
    {
        "bold": _tag("b"),
        "italic": _tag("i"),
        "strike": _tag("s"),
        "code": _tag("code"),
        "block": _tag("pre"),
        "link": lambda label, address: f'<a href="{html.escape(address)}">{label}</a>',
        "quote": _tag("blockquote"),
    },
)

HTML = Dialect(
    lambda text: _escape_html(text).replace("\n", "<br>"),
    _escape_html,
    CHAT_HTML.wraps,
    frame='<div style="white-space:pre-wrap">{}</div>',
)

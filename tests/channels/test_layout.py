import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.channels.formatting import dialects
from wakeful.channels.formatting.layout import Layout
from wakeful.channels.formatting.mentions import without_mentions

ALL = [dialects.PLAIN, dialects.CHAT_MARKDOWN, dialects.MARKDOWN, dialects.SLACK, dialects.CHAT_HTML, dialects.HTML]
SIGNS = [" ", "\n", "\n\n", "**", "*", "`", "\n```\n", "\n> ", "\n- ", "\n# ", "<", "&", "_", "|", "\\", "@all ", "~~"]
# No markup is written with these, so each one in a part comes from the text.
LETTERS = "ЖЯ漢😀"
WORDS = st.text(LETTERS, min_size=1, max_size=40)
TEXTS = st.lists(WORDS | st.sampled_from(SIGNS) | WORDS.map("[{}](https://x.y)".format), min_size=5, max_size=80)
LIMITS = st.integers(140, 600)


def parts(text, dialect=dialects.PLAIN, most_bytes=4096, title="", markdown=True):
    layout = Layout(dialect=dialect, most_bytes=most_bytes, title_bytes=0, finish_body=without_mentions)
    return layout.parts(title, text, markdown=markdown)


def letters(text):
    return re.findall(f"[{LETTERS}]", text)


@given(TEXTS.map("".join), st.sampled_from(ALL), LIMITS, st.text("a<*é ", max_size=200), st.booleans())
def test_splitting_loses_nothing_and_keeps_to_the_limit(text, dialect, limit, title, markdown):
    made = parts(text, dialect, limit, title, markdown)
    assert all(0 < len(part.encode()) <= limit for part in made)
    assert letters("".join(made)) == letters(text)
    assert made == parts(text, dialect, limit, title, markdown)
    if len(made) > 1:
        assert all(f"({n}/{len(made)})" in part for n, part in enumerate(made, 1))


@given(TEXTS.map("".join), LIMITS)
def test_every_part_of_chat_html_is_well_formed(text, limit):
    for part in parts(text, dialects.CHAT_HTML, limit):
        ElementTree.fromstring(f"<m>{part}</m>")


def test_a_paragraph_is_a_better_place_to_cut_than_a_line_or_a_word():
    first, second = "a " * 30 + "a", "b b\n" * 15 + "b"
    assert parts(f"{first}\n\n{second}", most_bytes=100) == [f"(1/2)\n{first}", f"(2/2)\n{second}"]


def test_a_code_block_is_closed_and_opened_again():
    lines = [f"    line({n})" for n in range(40)]
    made = parts("```py\n" + "\n".join(lines) + "\n```", dialects.CHAT_MARKDOWN, 200)
    blocks = [re.fullmatch(r"\*\*\(\d/\d\)\*\*\n```py\n(.*)\n```", part, re.S)[1] for part in made]
    assert "\n".join(blocks).split("\n") == lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3. a\n4. b", "3. a\n4. b"),
        ("> a\n> b\n\nc", "> a\n> b\n\nc"),
        ("|a|b|\n|-|-|\n|1|2|", "```\n|a|b|\n|-|-|\n|1|2|\n```"),
        ("[a][1]\n\n[1]: https://x.y", "[a](https://x.y)"),
        ("[a](src/a.py) <https://x.y/a_b>", "a (src/a.py) https://x.y/a_b"),
        ("````\n```\n````", "```\n`\u200b`\u200b`\n```"),
        ("[1]: https://x.y", "\\[1\\]: https://x.y"),
        ("https://x.y/@everyone", "https://x.y/%40everyone"),
        ("\x1b[31mred\x1b[0m \udc80", "red ?"),
        ("*" * 2000 + "a" + "*" * 2000, "**a**"),
        (" ", "(empty)"),
    ],
    ids=range(11),
)
def test_markdown_for_a_chat(text, expected):
    assert parts(text, dialects.CHAT_MARKDOWN) == [expected]

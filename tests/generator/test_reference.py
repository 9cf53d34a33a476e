"""The docs target, as a Markdown parser reads it."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from opgen.targets.docs import prose

from .support import SCALE, TENSOR, cli, files_in, write

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PAGE = Path("generated/docs/operators/f.md")
HOSTILE = [
    "<script>alert(1)</script> <!-- &amp; &#35;",
    "a | b \\| c \\",
    "*a* __b__ _c_ `d` ~~e~~ $f$ snake_case β₂",
    "[a](b) ![c](d) <http://example.com>\n\n[a]: b",
    "# a\nb\n===\nc\n---\n\n***",
    "- a\n+ b\n1. c\n2) d\n> e",
    "a\n\n    b\n```\nc\n~~~",
    "a | b\n:-: | --\n\nc\n:-:",
    "{{ a }} {% b %}",
]


def generate(text, **others):
    assert cli("generate", write("specs", f=text, **others), "--target", "docs").exit_code == 0


def shown(markdown):
    """Each heading, paragraph, cell and block, as its tag and what a reader sees in it."""
    tokens, parts = MARKDOWN.parse(markdown), []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "inline":
            plain = ("text", "code_inline", "softbreak")
            words = (c.content or " " if c.type in plain else f"<{c.type}>" for c in token.children)
            parts.append((before.tag, " ".join("".join(words).split())))
        elif token.nesting == 0:
            parts.append((token.info or token.type, token.content))
        elif token.tag in ("ul", "ol", "blockquote"):
            parts.append((token.tag, ""))
    return parts


def paragraphs(text):
    return [("p", " ".join(part.split())) for part in text.split("\n\n") if part.strip()]


def texts(parts, tag):
    return [text for kind, text in parts if kind == tag]


def test_a_page_has_the_formula_fields_dtypes_and_every_languages_signature():
    generate("""\
op: f
doc: Scales.
dtypes: [{T: [half, float], S: float}, {S: double, T: double}]
tensors:
  xs: {type: list<tensor<T>>, access: inout, each: x, doc: The values.}
  s: tensor<S>
params:
  bys: {type: tuple<float>, each: by, default: 0.1, min: 0}
  mode: enum<a|b>
kernel: x *= by * s
""")
    assert files_in("generated").keys() == {
        ".opgen-manifest",
        "docs/README.md",
        "docs/operators/f.md",
    }
    page = shown(PAGE.read_text("utf-8"))
    assert texts(page, "h2") == ["Formula", "Tensors", "Parameters", "Dtypes", "Signatures"]
    assert texts(page, "python")[0] == "x *= by * s\n"
    assert texts(page, "td") == [
        *("xs", "list<tensor<T>>", "inout", "The values. (x in the formula)"),
        *("s", "tensor<S>", "in", ""),
        *("bys", "tuple<float>", "0.1", "one per entry, at least 0.0, by in the formula"),
        *("mode", "enum<a|b>", "required", ""),
        *("float16, float32", "float32", "float64", "float64"),
    ]
    for language in ("c", "cpp", "python", "csharp", "java"):
        assert (language, cli("dump", "--format", language).stdout) in page
    assert cli("dump", "--format", "docs").stdout == PAGE.read_text("utf-8").partition("\n")[2]


@pytest.mark.parametrize(
    ("kernel", "remark"),
    [
        ("kernel: x = sqrt(x)", "The result has the same bits on every platform and device."),
        ("kernel: x = exp(x)", "The result has the same bits on every platform and device."),
        ("", "This operator is hand-written, so its spec has no formula."),
    ],
)
def test_a_page_says_what_is_known_of_the_bits(kernel, remark):
    generate(TENSOR + kernel)
    assert texts(shown(PAGE.read_text("utf-8")), "p") == [remark]


def test_the_index_links_to_each_page():
    generate("op: _f_\ndoc: 'First.\n\n\n  Second.'", scale=SCALE, library="library: my_ops")
    index = Path("generated/docs/README.md").read_text("utf-8")
    assert texts(shown(index), "h1") == ["my_ops 0.1.0"]
    assert texts(shown(index), "td")[1::2] == ["First.", "Multiplies by β."]
    assert '<a href="operators/_f_.md"><code>_f_</code></a>' in MARKDOWN.render(index)
    assert texts(shown(PAGE.with_stem("_f_").read_text("utf-8")), "h1") == ["_f_"]


@pytest.mark.parametrize("text", HOSTILE)
def test_docs_stay_text_wherever_they_appear(text):
    spec = {"op": "f", "doc": text, "params": {"p": {"type": "int", "doc": text}}}
    generate(yaml.safe_dump(spec), library=yaml.safe_dump({"doc": text}))
    page, index = (shown(p.read_text("utf-8")) for p in (PAGE, PAGE.parents[1] / "README.md"))
    expected = paragraphs(text)
    assert page[2 : page.index(("h2", "Formula"))] == expected
    assert texts(page, "td") == ["p", "int32", "required", " ".join(text.split())]
    assert index[2 : index.index(("th", "Operator"))] == expected
    assert texts(index, "td")[1:] == [expected[0][1]]


def test_defaults_and_comments_cannot_leave_their_code():
    default = {"type": "string", "default": "` | ``` <b>"}
    generate(TENSOR + yaml.safe_dump({"params": {"p": default}, "kernel": "x = 1  # ````"}))
    page = shown(PAGE.read_text("utf-8"))
    assert texts(page, "td")[4:] == ["p", "string", '"` | ``` <b>"', ""]
    assert texts(page, "python")[0] == "x = 1  # ````\n"


@given(st.lists(st.text("ab1 _*`~<>[]()!&#;|:-+=.\\", min_size=1, max_size=9), max_size=4))
def test_any_prose_stays_text(lines):
    text = "\n".join(line.rstrip() for line in lines)
    assert shown(prose(text)) == paragraphs(text)

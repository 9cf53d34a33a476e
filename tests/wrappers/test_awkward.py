"""The library of awkward.py is part of both programs, so it has compiled without a warning."""

import html
import json
import re
from xml.etree import ElementTree

from tests.library.support import run

from . import toolchains
from .awkward import DOCS

VISIBLE = '(string, default "a<U+0085>b<U+2028>c<U+2029>d<U+202E>e<U+FFFE>")'


def test_csharp_docs_keep_text_as_text(programs):
    docs = ElementTree.parse(programs["csharp"].result().folder / "Environment.Managed.xml")
    members = {it.get("name").partition("(")[0]: it for it in docs.iter("member")}
    for n, text in enumerate(DOCS):
        method = members[f"M:Environment.Operators.Doc{n}"]
        assert method.findtext("summary") == method.findtext("remarks/para") == text
        assert method.findtext("param").strip() == f"{text} (enum<a|b>, default a)"
        assert members[f"T:Environment.Doc{n}P"].findtext("summary") == text
    assert members["M:Environment.Operators.Invisible"].findtext("param").split() == VISIBLE.split()
    assert members["T:Environment.Operators"].findtext("summary").split() == " ".join(DOCS).split()


def test_a_version_may_hold_a_date(programs):
    manifest = json.loads((programs["csharp"].result().folder / "Tests.deps.json").read_bytes())
    (target,) = manifest["targets"].values()
    assert "Environment.Managed/1.20260101.0" in target


def test_javadoc_keeps_text_as_text(generated, tmp_path):
    sources = toolchains.java_sources(generated["environment"])
    shown = [it for it in sources if re.fullmatch(r"Operators|Doc\d+P", it.stem)]
    options = ["-quiet", "-Werror", "-sourcepath", sources[0].parents[1], "-d", tmp_path]
    run(toolchains.PREFIX / "bin/javadoc", *toolchains.QUICK_START, *options, *shown)

    def texts(page):
        source = (tmp_path / f"environment/{page}.html").read_text("utf-8")
        return [html.unescape(piece).strip() for piece in re.split(r"<[^>]*>", source)]

    operators = texts("Operators")
    for n, text in enumerate(DOCS):
        assert text in operators
        assert text in texts(f"Doc{n}P")

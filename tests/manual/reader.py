"""Follows a page of the manual from top to bottom in the current folder, as a reader would.

The line above a code block may say what the block is:

- It ends in a link to a file, and a colon: the block is an excerpt of that file, which other
  tests run. Indentation is ignored, and a line of `...` stands for lines that are left out.
- It ends in a file's name in backticks, and a colon: the block is saved as that file.

Otherwise the block's language decides:

- `python` runs, and `pycon` is a doctest. A page's blocks share one namespace.
- `console` has commands after `$ `, each in a shell of its own, and what they print.
  `...` matches anything. A command may fail only if the page shows how its output ends.
- `sh` has `make` targets and scripts of this repository, which must exist.
- `text` is a diagram or a formula.
"""

import doctest
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    excerpt_of: str | None
    saved_as: str | None


def blocks(page):
    source = page.read_text("utf-8")
    for token in MarkdownIt().parse(source):
        if token.type in ("fence", "code_block"):
            above = "\n".join(source.split("\n")[: token.map[0]]).rstrip()
            link = re.search(r"\]\((?![^)]*\.md[#)])([^)#]+)\):\Z", above)
            name = re.search(r"`((?:[\w.-]+/)*(?:[\w-]+\.[a-z]+|Makefile))`:\Z", above)
            runs = token.info in ("pycon", "console")
            marks = [None if runs or not it else it[1] for it in (link, name)]
            yield Block(page, token.map[0] + 1, token.info, token.content, *marks)


def compare_excerpt(block):
    def unindented(text):
        return "".join(f"\n{line.strip()}" for line in text.splitlines())

    rest = unindented((block.page.parent / block.excerpt_of).read_text("utf-8")) + "\n"
    for part in unindented(block.text).split("\n..."):
        assert f"{part}\n" in rest, f"{block.excerpt_of} does not have these lines:{part}"
        rest = rest[rest.index(f"{part}\n") + len(part) :]


def run_doctest(block, namespace):
    page = str(block.page)
    test = doctest.DocTestParser().get_doctest(block.text, namespace, page, page, block.line)
    test.globs = namespace  # It was given a copy.
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(test, clear_globs=False)
    assert attempted and not failed, "the examples must give the results that are shown"


def run_commands(block):
    assert block.text.startswith("$ "), "a console block must start with a command"
    for step in re.split(r"(?m)^\$ ", block.text)[1:]:
        command, expected = re.split(r"(?<!\\)\n", step, maxsplit=1)
        result = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        )
        pattern = ".*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n|\.\.\.", expected)))
        may_fail = expected and not expected.endswith("...\n")
        report = f"`{command}` exits with {result.returncode}, and prints:\n{result.stdout}"
        assert re.fullmatch(pattern, result.stdout, re.DOTALL), report
        assert result.returncode == 0 or may_fail, report


def find_commands(block):
    makefiles = "\n".join(it.read_text("utf-8") for it in [ROOT / "Makefile", *ROOT.glob("*.mk")])
    for line in block.text.splitlines():
        words = [word for word in line.partition("#")[0].split() if "=" not in word]
        if words[:1] == ["make"]:
            for target in words[1:]:
                assert f"\n{target}:" in makefiles, f"there is no target '{target}'"
        elif words:
            script = words[1] if Path(words[0]).name == "python" else words[0]
            assert (ROOT / script).is_file(), f"there is no script '{script}'"


def follow(page, namespace):
    for block in blocks(page):
        try:
            if block.excerpt_of:
                compare_excerpt(block)
            elif block.saved_as:
                Path(block.saved_as).parent.mkdir(parents=True, exist_ok=True)
                Path(block.saved_as).write_text(block.text, "utf-8")
            elif block.language == "python":
                exec(compile("\n" * block.line + block.text, page, "exec"), namespace)
            elif block.language == "pycon":
                run_doctest(block, namespace)
            elif block.language == "console":
                run_commands(block)
            elif block.language == "sh":
                find_commands(block)
            else:
                assert block.language == "text", f"nothing checks a '{block.language}' block"
        except Exception as error:
            error.add_note(f"in the block at {page}:{block.line}")
            raise


if __name__ == "__main__":
    sys.path[0] = ""  # A page may import a module that it has saved.
    follow(Path(sys.argv[1]), {"__name__": "__main__"})

"""A library whose names and prose mean something else in C# or Java."""

import re

import yaml

from opgen.targets.common.resources import TEMPLATES
from tests.generator import test_awkward_text as for_c_and_python
from tests.generator.support import write

DOCS = [
    *for_c_and_python.DOCS,
    *(r"\u000a */ \uZZZZ \\u002a/", "@deprecated {@code x} {@link", "</summary> <p> &amp; ]]>"),
    *("**/ /**", "<!-- --", "'\"&#64;"),
]
# Docs cannot hold these, but a default can, and it is shown in them.
INVISIBLE = "a\x85b\u2028c\u2029d\u202ee\ufffe"
NAMES = """
    base call Call Codecs Double equals Equals event Fingerprint finalize get_class hash_code in it
    it2 lock Long main notify null object Objects operators options package PerEntry ref scoped
    string synchronized system this toString value var wait yield _x
"""
MEMBERS = "1d|4bit|8_bit|_|__arglist|class|Equals|value__|name|values|to_string"


def _runtime_names():
    """Each name of several words in the runtimes, as an operator and its field would make it."""
    paths = [*TEMPLATES.glob("csharp/**/*.*"), *TEMPLATES.glob("java/**/*.*")]
    text = "".join(path.read_text("utf-8") for path in paths)
    names = re.findall(r"(?<![\w.])([A-Z][a-z]*)([A-Z][a-z]\w*)", text)
    return sorted({(first.lower(), rest[0].lower() + rest[1:]) for first, rest in names})


def _operators():
    yield from (op for op in for_c_and_python.operators() if "doc" not in op)
    for n, doc in enumerate(DOCS):
        field = {"type": "enum<a|b>", "doc": doc, "default": "a"}
        yield {"op": f"doc{n}", "doc": f"{doc}\n\n{doc}", "params": {"p": field}}
    yield {"op": "invisible", "params": {"s": {"type": "string", "default": INVISIBLE}}}
    names = NAMES.split()
    reals = {name: {"type": "tuple<optional<double>>", "default": [".inf"]} for name in names}
    yield {"op": "omittable", "params": reals}
    yield {"op": "needed", "params": dict.fromkeys(names, "tuple<tuple<string>>") | {"x": "shape"}}
    yield {"op": "members", "params": {"m": {"type": f"enum<{MEMBERS}>", "default": "1d"}}}
    variables = "call call_ args args_ options options_ LayoutKind System"
    params = dict.fromkeys(variables.split(), "int") | {"z": "optional<int>"}
    yield {"op": "layout_kind", "params": params}
    widest = {f"p{n}": "double" for n in range(127)} | {"z": "optional<int>"}  # 255 words in Java.
    yield {"op": "widest", "params": widest}
    yield _per_entry()
    yield from _rounding()
    by_operator = {name.lower(): {} for name in names}
    for op, field in _runtime_names():
        by_operator.setdefault(op, {})[field] = "enum<a>"
    taken = {"lambda", "int", "version", "tensor", "text", "tensors", "fields"}
    yield from ({"op": op, "params": it} for op, it in by_operator.items() if op not in taken)


def _rounding():
    """Kernels whose names are those by which a caller asks for stochastic rounding."""
    kernel = {"tensors": {"x": {"type": "tensor<bfloat16>", "access": "inout"}}, "kernel": "x += 1"}
    names = dict.fromkeys(["rounding", "Stochastic"], "optional<int>")
    yield {"op": "stochastic", "params": names, **kernel}
    yield {"op": "rounded", "params": {"options": "enum<a>"}, **kernel}


def _per_entry():
    items = {"bool": True, "uint64": 2**64 - 1, "uint32": 1, "string": "s", "enum<a|b>": "b"}
    items |= {"shape": [2], "tuple<tuple<string>>": [["s"]], "optional<float>": None}
    items |= {"optional<tuple<bool>>": [True]}
    params = {}
    for n, (item, default) in enumerate(items.items()):
        for kind, type_ in {"a": f"tuple<{item}>", "b": f"optional<tuple<{item}>>"}.items():
            params[f"{kind}{n}"] = {"type": type_, "each": f"{kind}{n}"}
            params[f"{kind}{n}x"] = {"type": type_, "each": f"{kind}{n}x", "default": default}
    return {"op": "entries", "tensors": {"xs": "list<tensor>"}, "params": params}


def write_specs(folder):
    # Its namespace in C# is the name of a class that the runtime uses.
    settings = {"library": "environment", "version": "1.20260101", "doc": " ".join(DOCS)}
    ops = yaml.safe_dump_all(_operators(), sort_keys=False)
    return write(folder, library=yaml.safe_dump(settings), ops=ops)

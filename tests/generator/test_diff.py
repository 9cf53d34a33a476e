"""`opgen diff`: each kind of change, what it is called, and the exit status."""

import pytest

from .support import SCALE, WITH_BLOCKS, outcome, write

BREAKING, RECOMPILE, COMPATIBLE = "breaking    f: ", "recompile   f: ", "compatible  f: "


def stale(version="is still 0.1.0"):
    return (
        f"opgen: warning: ops changes, but its version {version}, so pip would keep the old wheel\n"
        "  hint: raise 'version' in library.yaml\n"
    )


def diff(old, new):
    status, stdout, stderr = outcome("diff", write("old", f=old), write("new", f=new))
    lines = stdout.splitlines()
    assert status == int(any(line.startswith("breaking") for line in lines))
    is_same_wheel = lines != ["No changes."] and "the library is renamed" not in stdout
    assert stderr == stale() * is_same_wheel
    return lines


def params(text):
    return f"op: f\nparams: {{{text}}}\n"


def tensors(text):
    return f"op: f\ntensors: {{{text}}}\n"


def test_layout_comments_synonyms_and_file_names_are_no_change():
    write("old", a="op: f\nparams: {p: {type: tuple of <float32>, default: [1e-1]}}")
    write("new", b="op: f  # Mine.\nparams:\n  p: {default: [0.1], type: tuple<float>}")
    assert outcome("diff", "old", "new/b.yaml") == (0, "No changes.\n", "")


def test_a_breaking_change_exits_with_1_and_others_with_0():
    write("old", f="op: f")
    write("new", f=params("p: optional<int>"), g="op: g")
    assert outcome("diff", "old", "new") == (
        0,
        "recompile   f: 'p' is added, and may be left out\ncompatible  g: added\n",
        stale(),
    )
    assert outcome("diff", "new", "old") == (
        1,
        "breaking    f: 'p' is removed\nbreaking    g: removed\n",
        stale(),
    )


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("0.9.0", "0.10.0", ""),
        ("1.2", "1.2.0.1", ""),
        ("1.2", "1.2.0", stale("is still 1.2")),
        ("1.10", "1.9", stale("goes back from 1.10 to 1.9")),
    ],
)
def test_a_change_needs_a_version_that_pip_takes_for_a_later_one(old, new, warning):
    write("old", f="op: f", library=f"version: {old}")
    write("new", f="op: f", g="op: g", library=f"version: {new}")
    assert outcome("diff", "old", "new") == (0, "compatible  g: added\n", warning)


@pytest.mark.parametrize(("code", "warning"), [("int a;", ""), ("int b;", stale())])
def test_so_does_a_change_to_hand_written_code_alone(code, warning):
    for folder, text in (("old", "int a;"), ("new", code)):
        write(folder, f="op: f")
        (write(f"{folder}/impl") / "shared.c").write_text(text)
    assert outcome("diff", "old", "new") == (0, "No changes.\n", warning)


def test_bad_specs_are_errors_and_no_list_of_changes():
    status, stdout, stderr = outcome("diff", write("old", f="op: f"), write("new", f="op: 1"))
    assert (status, stdout) == (1, "")
    assert stderr.startswith("new/f.yaml:1:5: error: invalid name '1'\n")


def test_renamed_operators_and_libraries_break():
    assert diff(SCALE, SCALE.replace("scale", "g")) == ["breaking    scale: renamed to 'g'"]
    assert diff(SCALE, "op: g") == ["breaking    scale: removed", "compatible  g: added"]
    write("new", library="library: mine")
    assert diff(SCALE, SCALE) == ["breaking    ops: the library is renamed to 'mine'"]


ONE, TWO = "{type: int, default: 1}", "{type: int, default: 2}"
MOVED = f"{BREAKING}parameters move, and C++ passes them by position: "


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a: int", "a: int, b: int", [f"{BREAKING}'b' is added, and is required"]),
        ("a: int", f"b: {ONE}, a: int", [f"{RECOMPILE}'b' is added, and may be left out"]),
        ("a: int, b: int", "b: int", [f"{BREAKING}'a' is removed"]),
        (f"a: {ONE}, b: {TWO}", f"c: {ONE}, b: {TWO}", [f"{BREAKING}'a' is renamed to 'c'"]),
        ("a: int, b: int", "b: int, a: int", [f"{MOVED}b, a"]),
        (
            f"a: {ONE}",
            f"b: {TWO}, a: {ONE}",
            [f"{RECOMPILE}'b' is added, and may be left out", f"{MOVED}b, a"],
        ),
        (
            f"a: int, b: {ONE}",
            f"b: {ONE}, a: int",
            [f"{RECOMPILE}the C struct's fingerprint changes"],
        ),
    ],
)
def test_parameters_come_go_and_move(old, new, expected):
    assert diff(params(old), params(new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "effect", "text"),
    [
        ("float", "double", BREAKING, "changes type from float to double"),
        ("enum<a|b>", "enum<a>", BREAKING, "changes type from enum<a|b> to enum<a>"),
        ("enum<a>", "enum<b|a>", RECOMPILE, "changes type from enum<a> to enum<b|a>"),
        ("int, default: 1", "int, default: 2", BREAKING, "changes default from 1 to 2"),
        ("float, default: 0", "float, default: -0.0", BREAKING, "changes default from 0.0 to -0.0"),
        ("optional<int>", "optional<int>, default: 0", BREAKING, "changes default from none to 0"),
        ("int, default: 0", "int", BREAKING, "loses its default"),
        ("int", "int, default: 0", COMPATIBLE, "gains the default 0"),
        ("shape", "shape, length: 2", BREAKING, "must have length 2"),
        ("shape, length: 2", "shape", RECOMPILE, "may have any length"),
        ("int", "int, doc: Counts.", COMPATIBLE, "has another doc"),
        ("int", "int, min: 0", BREAKING, "has tighter bounds: at least 0"),
        ("shape, max: 5", "shape, max: 4", BREAKING, "has tighter bounds: at most 4"),
        ("float, min: 0", "float, above: 0", BREAKING, "has tighter bounds: above 0.0"),
        ("float, above: 0", "float, min: 1", BREAKING, "has tighter bounds: at least 1.0"),
        ("float", "float, below: .inf", BREAKING, "has tighter bounds: below inf"),
        ("int, min: 0", "int, max: 0", BREAKING, "has tighter bounds: at most 0"),
        ("float, above: 0", "float, min: 0", COMPATIBLE, "has looser bounds: at least 0.0"),
        ("float, below: 1", "float, below: 2", COMPATIBLE, "has looser bounds: below 2.0"),
        ("int, min: 0", "int", COMPATIBLE, "has looser bounds: any value"),
        ("int, above: 0", "int, min: 1", COMPATIBLE, "has equivalent bounds: at least 1"),
        ("uint32", "uint32, min: 0", COMPATIBLE, "has equivalent bounds: at least 0"),
        ("float", "float, max: .inf", COMPATIBLE, "has equivalent bounds: at most inf"),
    ],
)
def test_a_parameter_changes(old, new, effect, text):
    specs = (params(f"p: {{type: {keys}}}") for keys in (old, new))
    assert diff(*specs) == [f"{effect}'p' {text}"]


@pytest.mark.parametrize(
    ("old", "new", "effect", "text"),
    [
        ("", "access: inout", BREAKING, "changes access from in to inout"),
        ("", "rank: 0", BREAKING, "must have rank 0"),
        ("rank: 2", "", COMPATIBLE, "may have any rank"),
        ("strided: true", "", BREAKING, "must be contiguous"),
        ("", "strided: true", COMPATIBLE, "may be strided"),
        ("", "each: v", BREAKING, "now has one value per entry"),
        ("access: out", "access: out, like: x", BREAKING, "is like 'x'"),
        ("access: out, like: x", "access: out", BREAKING, "must be passed"),
    ],
)
def test_a_tensor_changes(old, new, effect, text):
    specs = (tensors(f"l: list<tensor>, x: tensor, t: {{type: tensor, {k}}}") for k in (old, new))
    assert diff(*specs) == [f"{effect}'t' {text}"]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("y: tensor, x: tensor", f"{BREAKING}the tensors are reordered to y, x"),
        ("x: tensor, z: tensor", f"{BREAKING}'y' is renamed to 'z'"),
        ("x: tensor", f"{BREAKING}'y' is removed"),
        ("x: tensor, y: list<tensor>", f"{BREAKING}'y' changes type from tensor to list<tensor>"),
        ("x: tensor, y: tensor, z: tensor", f"{BREAKING}'z' is added, and is required"),
        (
            "x: tensor, z: optional<tensor>, y: tensor",
            f"{RECOMPILE}'z' is added, and may be left out",
        ),
    ],
)
def test_tensors_come_go_and_move(new, expected):
    assert diff(tensors("x: tensor, y: tensor"), tensors(new)) == [expected]


def test_dtypes_are_compared_by_combination():
    base = tensors("x: tensor<T>, y: tensor<S>") + "dtypes: "
    assert diff(base + "{T: [half, float], S: float}", base + "{T: float, S: [float, double]}") == [
        f"{BREAKING}no longer takes x = float16, y = float32",
        f"{COMPATIBLE}also takes x = float32, y = float64",
    ]
    assert diff(tensors("x: tensor<half>"), tensors("x: tensor")) == [
        f"{RECOMPILE}'x' changes type from tensor<float16> to tensor",
        f"{COMPATIBLE}also takes x = any",
    ]
    assert diff(tensors("x: tensor"), tensors("x: tensor<half>"))[1:] == [
        f"{BREAKING}no longer takes x = any"
    ]


KERNEL = SCALE.replace("scale", "f")
SAME = f"{COMPATIBLE}the kernel changes, but gives the same results on sample calls"
OTHER = f"{BREAKING}the kernel gives other results"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = by * x", SAME),
        ("x = x * by / 3 * 3", OTHER),
        ("x = clip(x * by, -1000, 1000)", OTHER),
        ("x = x * by + 1e-44", OTHER),
    ],
)
def test_kernels_are_compared_by_their_results(code, expected):
    assert diff(KERNEL, KERNEL.replace("x *= by", code)) == [expected]


@pytest.mark.parametrize(("default", "expected"), [(1, SAME), (2, OTHER)])
def test_a_new_parameter_must_default_to_the_old_results(default, expected):
    new = KERNEL.replace("kernel:", f"  k: {{type: int, default: {default}}}\nkernel:")
    assert diff(KERNEL, new.replace("*= by", "*= by * k")) == [
        f"{RECOMPILE}'k' is added, and may be left out",
        expected,
    ]


def test_blocks_may_be_added_but_not_taken_away():
    plain = WITH_BLOCKS.replace(", block8", "")
    rows = [f"takes ws = {it}, gs = {it}, ms = block8" for it in ("float32", "bfloat16")]
    assert diff(plain, WITH_BLOCKS) == [f"{COMPATIBLE}also {row}" for row in rows]
    assert diff(WITH_BLOCKS, plain) == [f"{BREAKING}no longer {row}" for row in rows]


@pytest.mark.parametrize(("code", "expected"), [("m * 0.5", SAME), ("m / 3", OTHER)])
def test_kernels_on_blocks_are_compared(code, expected):
    old = WITH_BLOCKS.replace("[float32, block8]", "block8")
    assert diff(old, old.replace("m / 2", code)) == [expected]


def test_a_renamed_dtype_variable_needs_formerly():
    renamed = WITH_BLOCKS.replace("S", "V")
    text = "'ms' changes type from list<tensor<S>> to list<tensor<V>>"
    hint = "give it 'formerly: S' to keep compiled callers working"
    assert diff(WITH_BLOCKS, renamed) == [f"{RECOMPILE}{text}; {hint}"]
    kept = renamed.replace("each: m", "each: m, formerly: S")
    assert diff(WITH_BLOCKS, kept) == [COMPATIBLE + text]
    assert diff(kept, renamed) == [f"{RECOMPILE}the C struct's fingerprint changes"]


def test_gradients_keep_their_other_dtypes():
    old = WITH_BLOCKS.replace(", block8", "")
    rows = "[{T: float32, G: float32, S: float32}, {T: bfloat16, G: bfloat16, S: float32}]"
    new = old.replace("{T: [float32, bfloat16], S: [float32]}", rows)
    assert diff(old, new.replace("<T>>, each: g", "<G>>, formerly: T, each: g"))[1:] == [
        f"{BREAKING}no longer takes ws = float32, gs = bfloat16, ms = float32",
        f"{BREAKING}no longer takes ws = bfloat16, gs = float32, ms = float32",
    ]


def test_callers_keep_their_way_to_ask_for_stochastic_rounding():
    old = tensors("x: {type: tensor<float16>, access: inout, strided: true}")
    kernel = old.replace(", strided: true", "") + "kernel: x += 1\n"
    assert diff(kernel, old)[0] == f"{BREAKING}can no longer round stochastically"
    assert diff(kernel, kernel + "params: {rounding: optional<int>}")[1] == (
        f"{BREAKING}stochastic rounding is asked for with 'rounding_', where it was 'rounding'"
    )


def test_a_changed_doc_is_compatible():
    assert diff(KERNEL, KERNEL.replace("β", "b")) == [f"{COMPATIBLE}the doc changes"]


OUT = "x: {type: tensor<float>KEYS}, y: {type: tensor<float>, access: out KEYS}"


def test_an_output_that_changes_its_extent_breaks():
    base = tensors(OUT.replace("KEYS", ""))
    assert diff(f"{base}kernel: y = x", f"{base}kernel: y = sum(x)") == [
        f"{BREAKING}'y' now holds one value per call"
    ]


def test_a_kernel_and_hand_written_code_are_compared_by_what_they_accept():
    plain = tensors(OUT.replace("KEYS", ""))
    alike = tensors(OUT.replace("out KEYS", "out, like: x KEYS").replace("KEYS", ", strided: true"))
    kernel = f"{plain}kernel: y = x"
    lost = f"{COMPATIBLE}hand-written code replaces the kernel; results are not compared"
    gained = f"{COMPATIBLE}a kernel replaces hand-written code; results are not compared"
    assert (diff(kernel, alike), diff(alike, kernel)) == ([lost], [gained])
    assert diff(kernel, plain) == [
        f"{BREAKING}'x' must be contiguous",
        f"{BREAKING}'y' must be contiguous",
        f"{BREAKING}'y' must be passed",
        lost,
    ]
    assert diff(plain, kernel)[2:] == [gained, f"{BREAKING}x, y must have one shape"]

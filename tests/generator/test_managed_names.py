"""How C# and Java spell a spec's names. tests/wrappers compiles and runs the result."""

import pytest

from opgen.model.naming import camel_case, pascal_case

from .support import assert_refused, cli, headlines, read, write


@pytest.mark.parametrize(
    ("name", "camel", "pascal"),
    [
        ("exp_avg_sqs", "expAvgSqs", "ExpAvgSqs"),
        ("beta_1", "beta1", "Beta1"),
        ("v1_2", "v1_2", "V1_2"),
        ("_copy_to", "_copyTo", "_CopyTo"),
        ("from_", "from_", "From_"),
        ("X", "X", "X"),
    ],
)
def test_case_changes_keep_what_tells_names_apart(name, camel, pascal):
    assert (camel_case(name), pascal_case(name)) == (camel, pascal)


def test_signatures():
    params = (
        "{params: uint32, native: {type: enum<a_b|1d>, default: 1d}, max_norm: optional<float>}"
    )
    write("specs", f=f"op: to_string\nparams: {params}")
    assert cli("dump", "--format", "csharp").stdout.splitlines() == [
        "public static void ToString_(",
        "    uint params_,",
        "    ToStringNative native = ToStringNative._1d,",
        "    float? maxNorm = null)",
    ]
    assert cli("dump", "--format", "java").stdout.splitlines() == [
        "public static void toString_(",
        "    long params,",
        "    ToStringOptions options);",
        "",
        "public final class ToStringOptions {",
        "  public ToStringOptions native_(ToStringNative native_);",
        "  public ToStringOptions maxNorm(Float maxNorm);",
        "}",
    ]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        (
            "op: f\nparams:\n  max_norm: int\n  ▸maxNorm: int",
            "field 'maxNorm' of 'f' and field 'max_norm' of 'f' are both 'maxNorm' in C#",
        ),
        (
            "op: f\nparams:\n  native: int\n  ▸native_: int",
            "field 'native_' of 'f' and field 'native' of 'f' are both 'native_' in Java",
        ),
        (
            "op: aB\n---\nop: ▸a_b",
            "operator 'a_b' and operator 'aB' are both 'AB' in C#",
        ),
        (
            "op: f\nparams:\n  ▸p: enum<a_b|aB>",
            "member 'aB' of field 'p' of 'f' and member 'a_b' of field 'p' of 'f' "
            "are both 'AB' in C#",
        ),
        (
            "op: f\nparams:\n  ▸options: {type: enum<a|b>, default: a}",
            "the type of field 'options' of 'f' and the arguments of 'f' "
            "are both 'FOptions' in Java",
        ),
        (
            "op: ten\nparams:\n  ▸sor: enum<a|b>",
            "the type of field 'sor' of 'ten' and the runtime are both 'tensor.java' in Java",
        ),
    ],
)
def test_names_that_collide_after_renaming(marked, message):
    assert_refused(marked, message)


@pytest.mark.parametrize("last", ["double", "int64", "uint32", "uint64"])
def test_a_method_over_the_jvms_255_words_is_refused(last):
    params = "".join(f"  p{n}: double\n" for n in range(126)) + f"  last: {last}\n"
    full = f"op: ▸f\ntensors: {{x: tensor}}\nparams:\n{params}"
    assert len(read(full.replace("▸", "")).operators[0].params) == 127
    for one_more in ("tuple<double>", "optional<double>"):
        assert_refused(
            f"{full}  extra: {one_more}",
            "operator 'f' takes 256 words of arguments in Java, which allows 255",
            "a long or a double takes two: give parameters defaults, or join them in a tuple",
        )


def test_the_jvms_limit_hides_no_other_error():
    params = "".join(f"  p{n}: double\n" for n in range(128))
    spec = f"op: f\ntensors: {{x: tensor}}\nparams:\n{params}  native: int\n  native_: int"
    assert [line.partition("error: ")[2] for line in headlines(spec)] == [
        "operator 'f' takes 259 words of arguments in Java, which allows 255",
        "field 'native_' of 'f' and field 'native' of 'f' are both 'native_' in Java",
    ]

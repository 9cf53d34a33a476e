"""What programs/Behaviour.cs and Behaviour.java see, with three libraries in one process."""

import pytest

EXCEPTIONS = {
    "csharp": {
        "bad": "ArgumentException",
        "null": "ArgumentNullException",
        "failed": "InvalidOperationException",
        "missing": "NotImplementedException",
    },
    "java": {
        "bad": "IllegalArgumentException",
        "null": "NullPointerException",
        "failed": "IllegalStateException",
        "missing": "UnsupportedOperationException",
    },
}
OUTSIDE = "reaches outside the buffer's 5 elements"
SGD = "multi_sgd_update"
ARENAS = (1, 31, 1000, 10_000)
OVERLAP = f"{{bad}}: {SGD}: weights[0] is written, but overlaps grads[0] in memory"

IN_BOTH = {
    "too large": "{bad}: shape (2, 3) needs more than the buffer's 5 elements",
    "product overflows": "{bad}: shape (4294967296, 4294967296) needs more than the buffer's 5 "
    "elements",
    "negative size": "{bad}: shape (-1, -1) has a negative size",
    "scalar of nothing": "{bad}: shape () needs more than the buffer's 0 elements",
    "empty": str(2**63 - 1),
    "before the start": f"{{bad}}: shape (2,) with strides (-1,) and offset 0 {OUTSIDE}",
    "past the end": f"{{bad}}: shape (3,) with strides (2,) and offset 1 {OUTSIDE}",
    "reach overflows": f"{{bad}}: shape (5,) with strides ({2**62},) and offset 0 {OUTSIDE}",
    "least stride": f"{{bad}}: shape (3,) with strides ({-(2**63)},) and offset 4 {OUTSIDE}",
    "negative offset": f"{{bad}}: shape () with strides () and offset -1 {OUTSIDE}",
    "too few strides": "{bad}: shape (1, 1) and strides (1,) differ in length",
    "shape is copied": "5",
    "overlap": OVERLAP,
    "read-only overlap": OVERLAP,
    "read-only weight": f"{{bad}}: {SGD}: weights[0] is written, but is read-only",
    "bound": f"{{bad}}: {SGD}: lrs is -0.5, but must be at least 0.0",
    "dtype": f"{{bad}}: {SGD}: weights[0] has dtype int32, but must have dtype float16, "
    "bfloat16, float32 or float64",
    "block bytes": "0 33 33 66",
    "blocks to nearest": "{bad}: encode_block8: blocks is in 8-bit blocks, so the call must ask "
    "for stochastic rounding",
    "after refusals": "[0.0, 0.0, 0.0, 0.0, 0.0]",
    "reversed": "[-4.0, 0.0, -3.0, 0.0, -2.0]",
    "one buffer": "[-2.0, 2.0, -3.0, 0.0, -2.0]",
    "odd address": "-2",
    "null tensor": f"{{null}}: {SGD}: weights[1] is null, but must be a tensor",
    "null entries": f"{{null}}: {SGD}: lrs is null, but must be a value or a sequence",
    "one of two": f"{{bad}}: {SGD}: lrs has length 2, but must have length 1, one value per entry",
    "empty tuple": "{bad}: adamw: betas has length 0, but must have length 2",
    "null string": "{null}: defaults: label is null, but must be a string",
    "nul": "{bad}: defaults: label holds a NUL character, which would end it in C",
    "surrogate": "{bad}: defaults: label holds a lone surrogate, which UTF-8 lacks",
    "null row": "{null}: defaults: rows[1] is null, but must be a sequence",
    "left out": "[-1, 3]",
    "none": "[-9, -9]",
    "given": "[1, 0]",
    "failure": "{failed}: give_up: no β left",
    "after failure": "[7.0]",
    "no implementation": "{missing}: unwritten: not implemented for cpu; 'opgen stub' writes a "
    "function to start from",
    "settings": "3 baseline",
    "bad setting": "{bad}: set_num_threads: count is -1, but must be 1 to 1024, or 0 for the "
    "default",
    "own messages": str(64 * 50),
}
IN_ONE = {
    "csharp": {
        "no dtype": "{bad}: no dtype has elements of type System.Char",
        "null address": "{null}: Value cannot be null. (Parameter 'address')",
        "bfloat16": "3f80 3f82 7f80 7fc0",  # Two ties, an overflow and a signalling NaN.
        "no member": "{bad}: defaults: colour is 3, but must be from 0 to 2, a member of "
        "enum<red|green|no>",
        "collected meanwhile": "[1.0, 5.0, 1.0]",
        "used": f"{{bad}}: {SGD}: lrs is -1.0, but must be at least 0.0",
        "still pinned": "0",
    },
    "java": {
        "direct buffer": "0.0 -1.0",
        "read-only pieces": "0 wrong, both outcomes true",
        "byte-swapped": "{bad}: the buffer is byte-swapped: give it order(ByteOrder.nativeOrder()) "
        "before filling it",
        "wrong width": "{bad}: elements of 16 bits cannot be FLOAT32",
        "other thread": f"WrongThreadException: {SGD}: weights[0] is in an arena confined to "
        "another thread",
        "own thread": "done",
        "closed": f"{{failed}}: {SGD}: weights[0] is in an arena that has been closed",
        "null list": f"{{null}}: {SGD}: weights is null, but must be a sequence",
        "null options": f"{{null}}: {SGD}: options is null",
        "above uint32": "{bad}: defaults: u32 is 4294967296, but must be from 0 to 4294967295",
        "below uint32": "{bad}: defaults: u32 is -1, but must be from 0 to 4294967295",
        **{f"{n} arenas": "0 closed, [1.0, 5.0, 1.0], then true" for n in ARENAS},
        "helpers are daemons": "[true]",
    },
}


@pytest.fixture(scope="module")
def outcomes(program, native):
    return dict(line.split(": ", 1) for line in program.run("Behaviour", **native))


@pytest.mark.parametrize("title", IN_BOTH)
def test_both_languages_behave_alike(title, outcomes, language):
    assert outcomes[title] == IN_BOTH[title].format(**EXCEPTIONS[language])


def test_what_only_one_language_can_meet(outcomes, language):
    expected = {title: it.format(**EXCEPTIONS[language]) for title, it in IN_ONE[language].items()}
    assert {title: it for title, it in outcomes.items() if title not in IN_BOTH} == expected

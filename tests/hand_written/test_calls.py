"""The checks and errors around an author's code."""

import os

import numpy as np
import pytest

import opgen
from tests.cases import misaligned
from tests.hand_written.support import MINE
from tests.library.support import build_with_cmake, generate, ones, refused, run, run_python

X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture(scope="module")
def mine(private_cache):
    return opgen.load(MINE)


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (1, ValueError),
        (2, TypeError),
        (4, NotImplementedError),
        (5, MemoryError),
        (6, RuntimeError),
        (-1, RuntimeError),
        (99, RuntimeError),
    ],
)
def test_a_failing_status_is_an_exception(mine, status, kind):
    with refused(kind, "fail: 100% β %s"):
        mine.fail(status=status, text="100% β %s")
    with refused(kind, f"fail: failed with status {status}"):
        mine.fail(status=status)


def test_the_authors_code_gets_aligned_copies_of_misaligned_tensors(mine):
    x, y = misaligned(X.T.copy()).T[::-1], misaligned(np.zeros_like(X), 2)
    assert mine.negate(x, y=y) is y
    assert y.tolist() == [[-3, -4, -5], [0, -1, -2]]

    sources = [misaligned(np.array(2.5)), X, misaligned(np.arange(3, dtype="int16")), ones(0)[0]]
    copies = [misaligned(np.zeros_like(source), 3) for source in sources]
    mine.copy(sources, copies=copies)
    assert [copy.tolist() for copy in copies] == [2.5, X.tolist(), [0, 1, 2], []]


def test_a_text_too_long_is_cut_short(mine):
    with pytest.raises(RuntimeError, match=r"^fail: x{1000,2047}$"):
        mine.fail(status=6, text="x" * 100_000)


def test_a_text_belongs_to_the_call_that_set_it(mine):
    assert mine.fail(status=0, text="unused") is None
    with refused(RuntimeError, "fail: failed with status 6"):
        mine.fail(status=6)
    assert mine.recover(status=0) is None
    with refused(RuntimeError, "recover: failed with status 6"):
        mine.recover(status=6)


@pytest.mark.parametrize(
    ("what", "kind", "text"),
    [
        ("invalid_argument", ValueError, "100% β %s"),
        ("runtime_error", RuntimeError, "100% β %s"),
        ("bad_alloc", MemoryError, "out of memory"),
        ("number", RuntimeError, "threw something that is not a std::exception"),
    ],
)
def test_a_cpp_exception_arrives_with_its_text(mine, what, kind, text):
    with refused(kind, f"throw: {text}"):
        mine.throw(what=what)
    assert mine.throw(what="nothing") is None


def test_an_operator_without_code_says_how_to_start(mine):
    message = "unwritten: not implemented for cpu; 'opgen stub' writes a function to start from"
    with refused(NotImplementedError, message):
        mine.unwritten(X)


@pytest.mark.parametrize("x", [X, X.T, X[::-1, ::2], np.broadcast_to(X[0], (4, 3)), X[:0]])
def test_a_strided_input_gives_a_contiguous_output_of_its_shape(mine, x):
    y = mine.negate(x)
    assert (y.shape, y.tolist(), y.flags.c_contiguous) == (x.shape, (-x).tolist(), True)


def test_a_list_like_another_gets_each_shape_and_dtype(mine):
    sources = [X, np.int8([1, 2]), np.array(True)]
    for source, copy in zip(sources, mine.copy(sources), strict=True):
        np.testing.assert_array_equal(copy, source, strict=True)
    assert mine.copy([]) == []


def test_named_axes_are_checked_and_size_the_output(mine):
    b, c = ones((4, 3), (4, 2))
    np.testing.assert_array_equal(mine.product(X, b), X @ b.T, strict=True)
    with refused(ValueError, "product: b has 2 on axis k, but a has 3"):
        mine.product(X, c)
    with refused(ValueError, "product: a has shape (3,), but must have shape [m, k]"):
        mine.product(X[0], b)
    with refused(ValueError, "product: c has 4 on axis m, but a has 2", [c]):
        mine.product(X, b, c=c)


def test_rank_strides_shape_and_overlap_are_checked_first(mine):
    y, wide = ones((2, 3), (3, 2))
    with refused(ValueError, "negate: x has shape (3,), but must have rank 2"):
        mine.negate(X[0])
    with refused(ValueError, "negate: y has shape (3, 2), but x has shape (2, 3)", [wide]):
        mine.negate(X, y=wide)
    with refused(ValueError, "negate: y is strided, but must be C-contiguous", [wide]):
        mine.negate(X, y=wide.T)
    with refused(ValueError, "negate: y is written, but overlaps x in memory", [y]):
        mine.negate(y, y=y)
    with refused(ValueError, "copy: sources[1] is strided, but must be C-contiguous"):
        mine.copy([X, X.T])
    with refused(ValueError, "copy: copies has length 1, but sources has length 2", [y]):
        mine.copy([X, X], copies=[y])


def test_on_cuda(mine):
    script = f"""
        import numpy as np, opgen
        from numba import cuda
        mine = opgen.load({str(MINE)!r})
        x = cuda.to_device(np.float32([[1, 2, 3], [4, 5, 6]]).T)
        print(mine.negate(x).copy_to_host().tolist())
        y = cuda.to_device(np.zeros((3, 2), "float32"))
        step = mine.bind.negate(x, y=y)
        x[0, 0] = 7
        print(step().copy_to_host()[0].tolist())
        for op, argument in [(mine.negate, y[0]), (mine.copy, [y]), (mine.unwritten, y)]:
            try:
                op(argument)
            except Exception as error:
                print(type(error).__name__, error)
    """
    simulated = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONUTF8": "1"}
    assert run_python(script, env=simulated, encoding="utf-8").splitlines() == [
        "[[-1.0, -4.0], [-2.0, -5.0], [-3.0, -6.0]]",
        "[-7.0, -4.0]",
        "ValueError negate: x has shape (2,), but must have rank 2",
        "OverflowError 100% β %s",
        "NotImplementedError unwritten: not implemented for cuda; "
        "'opgen stub' writes a kernel to start from",
    ]


def test_an_exception_crosses_the_c_api_to_a_cpp_caller(tmp_path):
    generate(MINE, tmp_path / "mine", "cpp")
    (tmp_path / "main.cpp").write_text(
        """
        #include <cstdio>
        #include "mine.hpp"
        int main() {
          try {
            mine::throw_(mine::throw_what::invalid_argument);
          } catch (const mine::error &error) {
            std::printf("%d %s", error.status(), error.what());
          }
        }
        """
    )
    (tmp_path / "CMakeLists.txt").write_text(
        """
        cmake_minimum_required(VERSION 3.21)
        project(user LANGUAGES CXX)
        add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wpedantic -Werror)
        add_subdirectory(mine)
        add_executable(main main.cpp)
        target_link_libraries(main PRIVATE mine::mine)
        """
    )
    build = build_with_cmake(tmp_path, tmp_path / "build", "-DCMAKE_BUILD_TYPE=Debug")
    assert run(build / "main", encoding="utf-8") == "1 throw: 100% β %s"

"""Where the native library is looked for, and what is said of a missing or a wrong one."""

import shutil
from dataclasses import replace

import pytest

from tests.generator.support import write
from tests.library.support import build_with_cmake, generate

NO_LIBRARY = {"csharp": "DllNotFoundException", "java": "UnsatisfiedLinkError"}
NO_OPERATOR = {"csharp": "EntryPointNotFoundException", "java": "UnsatisfiedLinkError"}
IN_USE = {"csharp": "InvalidOperationException", "java": "IllegalStateException"}
FOUND = "version: 1.2.3"


@pytest.fixture(scope="module")
def edges(native):
    return native["EDGES_LIBRARY"]


@pytest.fixture(scope="module")
def other_edges(quick_builds, tmp_path_factory):
    """A library of the same name, with one operator changed and the others gone."""
    folder = tmp_path_factory.mktemp("other")
    spec = "op: give_up\ntensors: {x: {type: tensor<float64>, access: inout}}"
    generate(write(folder / "specs", library="library: edges", give_up=spec), folder)
    return build_with_cmake(folder, folder / "build", "-DBUILD_SHARED_LIBS=ON") / "libedges.so"


def test_a_missing_library_says_what_was_looked_for_and_where(program, language):
    where = {"csharp": f"{program.folder}/", "java": "java.library.path (/nowhere)"}[language]
    printed = program.run("Loading", JDK_JAVA_OPTIONS="-Djava.library.path=/nowhere")
    message = (
        f"{NO_LIBRARY[language]}: edges: found no libedges.so that loads in {where} or on the "
        "system's search path. Build it with CMake and -DBUILD_SHARED_LIBS=ON, then put it there, "
        "or give its path in EDGES_LIBRARY or to Library.load."
    ).replace("Library.load", "Library.Load" if language == "csharp" else "Library.load")
    assert printed == [f"{title}: {message}" for title in ("version", "give_up", "unwritten")]


def test_it_is_found_in_the_languages_own_place(program, edges, tmp_path):
    folder = shutil.copytree(program.folder, tmp_path / "app é")
    shutil.copy(edges, folder)
    command = [str(part).replace(str(program.folder), str(folder)) for part in program.command]
    options = f'"-Djava.library.path=/nowhere:{folder}"'
    assert replace(program, command=command).run("Loading", JDK_JAVA_OPTIONS=options)[0] == FOUND


def test_it_is_found_on_the_systems_path(program, edges):
    options = "-Djava.library.path=/nowhere"
    printed = program.run("Loading", LD_LIBRARY_PATH=edges.parent, JDK_JAVA_OPTIONS=options)
    assert printed[0] == FOUND


def test_javas_property_comes_before_the_variable(programs, edges):
    options = f"-Dedges.library={edges}"
    printed = (
        programs["java"].result().run("Loading", JDK_JAVA_OPTIONS=options, EDGES_LIBRARY="/no")
    )
    assert printed[0] == FOUND


def test_java_copes_with_paths_that_the_locale_cannot_spell(programs, edges):
    program, options = programs["java"].result(), f"-Djava.library.path=/é:{edges.parent}"
    command = [program.command[0], options, *program.command[1:]]
    assert replace(program, command=command).run("Loading", LC_ALL="C")[0] == FOUND
    message = "edges: /??, named by EDGES_LIBRARY, is not a file"
    printed = program.run("Loading", LC_ALL="C", EDGES_LIBRARY="/é")
    assert printed[0] == f"version: UnsatisfiedLinkError: {message}"


def test_a_named_file_is_never_replaced_by_another(program, language, edges):
    printed = program.run("Loading", EDGES_LIBRARY="/no/file", LD_LIBRARY_PATH=edges.parent)
    message = "edges: /no/file, named by EDGES_LIBRARY, is not a file"
    assert printed[0] == f"version: {NO_LIBRARY[language]}: {message}"


def test_the_right_file_can_follow_wrong_ones(program, language, native, edges, tmp_path):
    (junk := tmp_path / "junk.so").write_bytes(edges.read_bytes()[:4] + bytes(4096))
    echo = native["ECHO_LIBRARY"]
    again = f"{edges.parent}/../{edges.parent.name}/./{edges.name}"
    printed = program.run("Loading", junk, echo, edges, again, echo, EDGES_LIBRARY="/no")
    printed = [line for line in printed if line.startswith(("load: ", "version: "))]
    load = "Library.Load" if language == "csharp" else "Library.load"
    refused = f"load: {NO_LIBRARY[language]}: edges: {{}}, given to {load}, cannot be loaded: "
    assert printed[0].startswith(refused.format(junk))
    assert printed[1:] == [
        f"{refused.format(echo)}it is another library, without edges_last_error",
        "load: done",
        "load: done",
        f"load: {IN_USE[language]}: edges: {edges} is loaded already",
        FOUND,
    ]


def test_a_library_from_other_specs_names_the_operator(program, language, other_edges):
    assert program.run("Loading", EDGES_LIBRARY=other_edges)[1:] == [
        f"give_up: {NO_OPERATOR[language]}: give_up: the caller was built for another signature, "
        "or did not start from ARGS_INIT. This library has give_up(   inout x: tensor<float64>, ) "
        f"It was loaded from {other_edges}.",
        f"unwritten: {NO_OPERATOR[language]}: unwritten: {other_edges} was built from other specs, "
        "and has no such operator",
    ]

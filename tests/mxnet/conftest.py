import json

import pytest

from opgen.commands import output
from opgen.commands.pipeline import generate_files, read_specs
from tests.generator.support import outcome
from tests.mxnet.support import UNTYPED, libmxnet, mxnet_python


@pytest.fixture(scope="session")
def specs(tmp_path_factory):
    """A folder with every operator."""
    folder = tmp_path_factory.mktemp("specs")
    types = [f"--type={place}={type_}" for place, type_ in UNTYPED.items()]
    message = f"{folder}: 886 operators of MXNet 1.9.1; wrote 887 files\n"
    assert outcome("import", "mxnet", libmxnet(), "-o", folder, "--all", *types) == (0, message, "")
    return folder


@pytest.fixture(scope="session")
def library(specs):
    return read_specs(specs)


@pytest.fixture(scope="session")
def header_folder(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("include")
    output.apply(output.compare(folder, generate_files(library, ["cpp"])))
    return folder


@pytest.fixture(scope="session")
def described():
    """Each argument's type and default, by operator, as MXNet's own Python package reads them."""
    source = """if True:
        import json, mxnet.operator as o
        found = {name: o.get_operator_arguments(name) for name in o.get_all_registered_operators()}
        print(json.dumps({name: dict(zip(it.names, it.types)) for name, it in found.items()}))
    """
    return json.loads(mxnet_python(source))

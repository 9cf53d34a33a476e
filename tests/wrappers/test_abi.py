"""The runtime declares a few structs by hand. abi.c must notice if they differ from the model."""

import shutil
import subprocess

import pytest


@pytest.mark.parametrize(
    ("declared", "changed", "named"),
    [
        ("int32_t type, id;", "int32_t id, type;", "og_device.id"),
        ("uint8_t code, bits;", "uint8_t bits, code;", "og_dlpack_dtype.bits"),
        ("uint16_t lanes;", "uint8_t lanes, spare;", "og_dlpack_dtype.lanes"),
        ("*shape, *strides;", "*strides, *shape;", "og_tensor.shape"),
        ("int64_t size;\n} og_span;", "int32_t size;\n} og_span;", "og_span.size"),
        ("OG_CPU = 1,", "OG_CPU = 7,", "reads devices in place"),
    ],
)
def test_a_changed_declaration_stops_the_build(declared, changed, named, generated, tmp_path):
    sources = shutil.copytree(generated["edges"] / "src", tmp_path / "src")
    for header in sources.glob("runtime/*.h"):
        header.write_text(header.read_text().replace(declared, changed))
    command = ["cc", "-fsyntax-only", f"-I{generated['edges']}/include", sources / "abi.c"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert named in result.stderr

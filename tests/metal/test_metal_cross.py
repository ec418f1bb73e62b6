"""The whole extension compiles and links for macOS, with zig as the cross compiler."""

import os
import re
import struct
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
ZIG = [sys.executable, "-m", "ziglang", "cc"]
CPU_TYPES = {"aarch64": 0x0100000C, "x86_64": 0x01000007}

# Python's own pyconfig.h describes Linux. This much is all that the public headers need.
PYCONFIG = """
#define SIZEOF_SHORT 2
#define SIZEOF_INT 4
#define SIZEOF_LONG 8
#define SIZEOF_LONG_LONG 8
#define SIZEOF_VOID_P 8
#define SIZEOF_SIZE_T 8
#define SIZEOF_WCHAR_T 4
#define SIZEOF_PID_T 4
#define HAVE_SSIZE_T 1
#define HAVE_ERRNO_H 1
#define HAVE_STDDEF_H 1
#define HAVE_UNISTD_H 1
#define HAVE_SYS_TYPES_H 1
#define HAVE_SYS_TIME_H 1
#define HAVE_PTHREAD_H 1
"""


def run(*arguments):
    done = subprocess.run([*ZIG, *arguments], capture_output=True, text=True, cwd=ROOT)
    return done.stderr if done.returncode else ""


@pytest.fixture(scope="module")
def python_headers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("python")
    for header in Path(sysconfig.get_path("include")).iterdir():
        if header.name != "pyconfig.h":
            (directory / header.name).symlink_to(header)
    (directory / "pyconfig.h").write_text(PYCONFIG)
    (directory / "endian.h").write_text("#include <machine/endian.h>\n")  # for NumPy's Linux build
    return directory


@pytest.mark.parametrize("architecture", CPU_TYPES)
def test_the_extension_builds_for_macos(architecture, python_headers, tmp_path):
    target = ["-target", f"{architecture}-macos.13.0"]
    flags = [
        *("-std=c11", "-O0", "-g0", "-fno-sanitize=undefined", "-fvisibility=hidden"),
        *("-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE=1", "-D_DARWIN_C_SOURCE=1"),
        *("-Icsrc", "-Imtlcompute/include", "-isystem", np.get_include()),
        *("-isystem", python_headers),
    ]
    objects = {
        source: tmp_path / f"{number}.o"
        for number, source in enumerate(sorted((ROOT / "csrc").rglob("*.c")))
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        logs = pool.map(lambda c: run(*target, *flags, "-c", c, "-o", objects[c]), objects)
    problems = set(logs) - {""}
    assert not problems, "".join(problems)

    # Linked strictly, it may miss Python's symbols and no others.
    link = [*target, "-shared", *objects.values(), "-o", tmp_path / "_core.so"]
    missing = re.findall(r"undefined symbol: _(\w+)", run(*link))
    assert missing
    assert [name for name in missing if not re.match("_?Py", name)] == []

    assert run(*link, "-undefined", "dynamic_lookup") == ""
    image = (tmp_path / "_core.so").read_bytes()
    assert struct.unpack_from("<II", image) == (0xFEEDFACF, CPU_TYPES[architecture])
    assert b"PyInit__core" in image
    assert (b"objc_msgSend_stret" in image) == (architecture == "x86_64")

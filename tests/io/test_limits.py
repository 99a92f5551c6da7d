"""Input past a limit is refused clearly, in a process that could not survive trying it."""

import io
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

CAPPED = """
import resource, sys
from whenabouts import InputError, read_rows
from whenabouts.features.source import Features
from whenabouts.features.timing import Timing
from whenabouts.io.yaml_files import read_yaml
readers = {"yaml": read_yaml, "rows": read_rows, "features": lambda path: Features(path, Timing()).read("v")}
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for path in sys.argv[1:]:
    try:
        readers[path.rpartition(".")[2]](path)
        print("accepted")
    except InputError as error:
        print(repr(str(error)))
"""


def claiming_terabytes():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 4096)})
    return header.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limit")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    merges = [f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}" for n in range(1, 12)]
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 9}">' for n in range(1, 12))
    texts = {
        "aliases.yaml": ("\n".join(["a0: &a0 [x]", *levels]), "limit of 100,000 values"),
        "merges.yaml": ("\n".join(["a0: &a0 {x: 1}", *merges]), "limit of 100,000 values"),
        "circle.yaml": ("a: &a {b: *a}", "limit of 32 levels"),
        "deep.yaml": ("a: " + "[" * 2000, "limit of 32 levels"),
        "long.yaml": ("#" * 2**21, "limit of 1 MiB"),
        "entities.rows": (f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e0 "x">{entities}]><a>&e11;</a>', "entities"),
        "deep.rows": ("[" * 10**6, "not valid JSON"),
        "sparse.rows": ("", "limit of 1,024 MiB"),
    }
    for name, (text, _) in texts.items():
        (tmp_path / name).write_text(text)
    with (tmp_path / "sparse.rows").open("wb") as file:
        file.truncate(2**31)
    for name in ("npy.features", "npz.features"):
        (tmp_path / name).mkdir()
    (tmp_path / "npy.features" / "v.npy").write_bytes(claiming_terabytes())
    with zipfile.ZipFile(tmp_path / "npz.features" / "v.npz", "w") as archive:
        archive.writestr("features.npy", claiming_terabytes())
    with h5py.File(tmp_path / "hdf5.features", "w") as file:
        file.create_dataset("v", (10**9, 4096), "f4", chunks=(1, 4096))
    expected = {name: message for name, (_, message) in texts.items()}
    expected |= {f"{kind}.features": "limit for one video is 2 GiB" for kind in ("npy", "npz", "hdf5")}

    output = subprocess.check_output([sys.executable, "-c", CAPPED, *expected], cwd=tmp_path, text=True, timeout=120)

    for (name, message), line in zip(expected.items(), output.splitlines(), strict=True):
        assert name in line
        assert message in line

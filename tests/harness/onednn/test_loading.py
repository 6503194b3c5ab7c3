import ctypes
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.onednn.loading import enter_thread, load_library
from harness.onednn.shim import load_shim, shim_image

ROUTINE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)


def address_of(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def test_a_shim_is_found_by_its_name_and_jumps_to_python():
    add, subtract = ROUTINE(lambda a, b: a + b), ROUTINE(lambda a, b: a - b)
    load_shim("libshimmed.so.1", {"shim_add": address_of(add), "shim_subtract": address_of(subtract)})

    by_name = ctypes.CDLL("libshimmed.so.1")
    assert (by_name.shim_add(5, 3), by_name.shim_subtract(5, 3)) == (8, 2)
    assert not hasattr(by_name, "shim_multiply")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_library_loads_though_an_older_copy_of_its_runtime_is_loaded(tmp_path):
    """As oneDNN from conda-forge does, once NumPy has loaded the system's libstdc++."""
    (tmp_path / "old").write_bytes(shim_image("libruntime.so.6", {"newer": 0}, ["ABI_1"]))
    sources = {
        "runtime.c": "int newer(void) { return 15; }",
        "runtime.map": "ABI_2 { newer; };",
        "user.c": """
            #include <ctype.h>
            #include <pthread.h>
            int newer(void);
            int answer(int letter) { return isalpha(letter) ? newer() : 0; }
            int new_key(void) { pthread_key_t key; pthread_key_create(&key, 0); return key; }
        """,
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    for command in (
        "runtime.c -o libruntime.so.6 -Wl,-soname,libruntime.so.6,--version-script=runtime.map",
        "user.c libruntime.so.6 -pthread -o libuser.so -Wl,-rpath,$ORIGIN",
    ):
        subprocess.run(["cc", "-shared", "-fPIC", *command.split()], cwd=tmp_path, check=True)
    ctypes.CDLL(str(tmp_path / "old"))
    with pytest.raises(OSError, match="ABI_2"):
        ctypes.CDLL(str(tmp_path / "libuser.so"))

    user = load_library(tmp_path / "libuser.so")

    def ask():
        enter_thread(user)
        return user.answer(ord("a"))

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(ask).result() == 15
    assert user.new_key() >= 512  # far from Python's


def test_a_file_that_is_no_library_keeps_the_loaders_message(tmp_path):
    (tmp_path / "libdnnl.so").write_text("text")
    for _ in range(20):  # more often than there are namespaces
        with pytest.raises(OSError, match="too short"):
            load_library(tmp_path / "libdnnl.so")

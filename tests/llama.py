"""A real llama-server with a tiny model."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import urllib.request

from stand_in_client import TOOLS
from support import wait_until

MODEL = TOOLS.parent / ".tools/smollm2.gguf"


def quickest_model():
    """With 8-bit weights where they can be made: conda-forge's build writes three times as fast with them."""
    smaller = MODEL.with_suffix(".q8.gguf")
    if not smaller.exists() and (program := shutil.which("llama-quantize")):
        draft = smaller.with_suffix(f".{os.getpid()}.part")  # Both workers may be making it.
        subprocess.run([program, MODEL, draft, "Q8_0", "1"], capture_output=True, check=True)
        draft.replace(smaller)
    return smaller if smaller.exists() else MODEL


@contextlib.contextmanager
def running_llama_server(missing, *more_flags):
    if not (program := shutil.which("llama-server")):
        missing("llama-server is not on PATH; conda-forge's llama.cpp has it")
    if not MODEL.exists():
        made = subprocess.run([sys.executable, TOOLS / "make_test_model.py", MODEL], capture_output=True, text=True)
        if made.returncode:
            missing(f"the test model could not be made: {made.stderr[-300:]}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--parallel", "1", "--api-key", "test"]
    flags += ["--threads", "1"]  # Its threads spin while they wait, so two crawl beside other tests.

    def is_ready():
        assert server.poll() is None, "llama-server has exited"
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    with subprocess.Popen(
        [program, "--model", quickest_model(), *flags, *more_flags], stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()

"""For each line of JSON, starts a kernel, runs one cell, and answers with the seconds that the cell took."""

import json
import os
import subprocess
import sys
import time

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

IPYKERNEL = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]

for line in sys.stdin:
    request = json.loads(line)
    manager = KernelManager()
    manager._kernel_spec = KernelSpec(argv=request.get("argv", IPYKERNEL))
    manager.start_kernel(env=os.environ | request["variables"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    client = manager.client()
    client.start_channels(hb=False)
    client.wait_for_ready(60)
    start = time.perf_counter()
    reply = client.execute_interactive(request["code"], output_hook=lambda message: None)["content"]
    seconds = time.perf_counter() - start
    client.stop_channels()
    manager.shutdown_kernel(now=True)
    assert reply["status"] == "ok", reply
    print(seconds, flush=True)

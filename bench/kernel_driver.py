"""Drives several kernels through jupyter_client, in turns, and prints their samples as JSON. kernel.ts runs this."""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

import psutil
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

ROUNDS = 7
TRIPS = 300
LINES = 100_000
DISPLAY_BYTES = 20_000_000
SETTLE_SECONDS = 3


class Kernel:
    def __init__(self, description, folder):
        self.manager = KernelManager()
        self.manager._kernel_spec = KernelSpec(argv=description["argv"], interrupt_mode=description["interruptMode"])
        self.manager.start_kernel(cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.client = self.manager.client()
        self.client.start_channels(hb=False)
        self.wait_for_ready()

    def wait_for_ready(self):
        """Until both shell and iopub work. jupyter_client's own method then sleeps for 200 ms, whatever the kernel."""
        for _ in range(1000):
            self.client.kernel_info()
            self.client.get_shell_msg(timeout=60)
            if self.client.iopub_channel.socket.poll(5):
                return
        raise TimeoutError("The kernel publishes nothing")

    def outputs_of(self, request):
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                break
            yield message["content"]
        while self.client.get_shell_msg(timeout=120)["parent_header"]["msg_id"] != request:
            pass

    def run(self, code):
        """Returns the milliseconds until both the reply and idle have come, and the outputs."""
        start = time.perf_counter()
        outputs = list(self.outputs_of(self.client.execute(code)))
        return 1000 * (time.perf_counter() - start), outputs

    def interrupt(self, code):
        request = self.client.execute(code, stop_on_error=False)
        time.sleep(0.5)
        start = time.perf_counter()
        self.manager.interrupt_kernel()
        assert any("traceback" in output for output in list(self.outputs_of(request)))
        return 1000 * (time.perf_counter() - start)

    def resident_megabytes(self):
        root = psutil.Process(self.manager.provisioner.pid)
        return sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]) / 2**20

    def stop(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


def measure(descriptions, loops, node, folder):
    samples = defaultdict(lambda: defaultdict(list))
    kernels = {}

    def turns(rounds, needing="argv"):
        return [
            (name, each.get(needing)) for _ in range(rounds) for name, each in descriptions.items() if needing in each
        ]

    def trips(row):
        for name, _ in turns(TRIPS):
            samples[row][name].append(kernels[name].run("1 + 1")[0])

    try:
        for name, code in turns(1 + ROUNDS, "tensor"):
            kernels[name] = Kernel(descriptions[name], folder)
            milliseconds, outputs = kernels[name].run(code)
            assert "image/png" in outputs[-1]["data"]
            samples["tensor"][name].append(milliseconds)
            kernels.pop(name).stop()
        # The first round filled the cache.
        del samples["tensor"]["Metalbook"][0]

        for name, _ in turns(ROUNDS):
            if name in kernels:
                kernels.pop(name).stop()
            start = time.perf_counter()
            kernels[name] = Kernel(descriptions[name], folder)
            # Deno often sends its result after idle, and is timed to idle all the same.
            outputs = kernels[name].run("1 + 1")[1]
            assert name == "Deno" or outputs[-1]["data"]["text/plain"] == "2"
            samples["start"][name].append(1000 * (time.perf_counter() - start))
            # Whatever a kernel does after its first cell must not slow the next one's start.
            time.sleep(1)
            samples["memorySoon"][name].append(kernels[name].resident_megabytes())
        time.sleep(SETTLE_SECONDS)
        for name, kernel in kernels.items():
            samples["memory"][name].append(kernel.resident_megabytes())

        trips("trip")
        for name, declaration in turns(1, "declaration"):
            for i in range(5000):
                kernels[name].run(declaration.replace("#", str(i)))
        trips("tripLater")
        time.sleep(SETTLE_SECONDS)

        for name, code in turns(3, "lines"):
            milliseconds, outputs = kernels[name].run(code.replace("#", str(LINES)))
            assert "".join(output.get("text", "") for output in outputs).split() == [str(i) for i in range(LINES)]
            samples["lines"][name].append(milliseconds)
        for name, code in turns(ROUNDS, "display"):
            milliseconds, outputs = kernels[name].run(code.replace("#", str(DISPLAY_BYTES)))
            assert any(len(output.get("data", {}).get("text/html", "")) == DISPLAY_BYTES for output in outputs)
            samples["display"][name].append(milliseconds)
        for name, code in turns(ROUNDS, "spin"):
            samples["interrupt"][name].append(kernels[name].interrupt(code))
        for row, loop in list(loops.items()) * ROUNDS:
            timed = f"const started = performance.now(); {loop}; console.log(performance.now() - started, total)"
            ours = "".join(output.get("text", "") for output in kernels["Metalbook"].run(timed)[1]).split()
            plain = subprocess.check_output([node, "--input-type=module", "-e", timed], text=True).split()
            assert ours[1] == plain[1]
            samples[row]["Metalbook"].append(float(ours[0]))
            samples[row]["Node"].append(float(plain[0]))
    finally:
        for kernel in kernels.values():
            kernel.stop()
    return samples


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(json.dumps(measure(**json.loads(sys.argv[1]), folder=temporary)))

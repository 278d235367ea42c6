"""Writes Core ML models, each with inputs and the answers of another implementation, for coreml-models.test.js.

Usage: cases.py FOLDER MODULE…
"""

import gc
import importlib
import json
import logging
import os
import sys
import warnings
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"
logging.disable(logging.CRITICAL)
warnings.simplefilter("ignore")

import numpy as np
import torch


def plain(value):
    if isinstance(value, torch.Tensor):
        value = value.detach().numpy()
    if isinstance(value, np.ndarray):
        numbers = [
            x if np.isfinite(x) else str(x).replace("inf", "Infinity") for x in value.astype(float).ravel().tolist()
        ]
        return {"$tensor": str(value.dtype), "shape": value.shape, "data": numbers}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def main(folder, *modules):
    listed = []

    def add(name, model, runs, tolerance=1e-4, **options):
        """`runs` are pairs of inputs and outputs, which share one state."""
        is_program = model.weights_dir is not None or model.get_spec().HasField("mlProgram")
        path = Path(folder, f"{len(listed)}.{'mlpackage' if is_program else 'mlmodel'}")
        model.save(str(path))
        runs = [{"inputs": plain(inputs), "outputs": plain(outputs)} for inputs, outputs in runs]
        listed.append({"name": name, "path": str(path), "runs": runs, "tolerance": tolerance, "options": options})

    for module in modules:
        np.random.seed(1)
        torch.manual_seed(1)
        write = importlib.import_module(module).write
        # Each conversion collects garbage, and would search all of the imported code for it.
        gc.freeze()
        write(add)
    Path(folder, "cases.json").write_text(json.dumps(listed))


if __name__ == "__main__":
    main(*sys.argv[1:])

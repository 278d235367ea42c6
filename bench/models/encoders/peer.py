"""ONNX Runtime's side of bench/models/encoders.ts. Usage: peer.py FOLDER THREADS.

Each line in is a task. Each line out has the milliseconds of each call, and the last call's first numbers.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

FOLDER, THREADS = Path(sys.argv[1]), int(sys.argv[2])
MINILM, RESNET = "sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-50"
FILES = {name: FOLDER / f"{name}.onnx" for name in ["all-MiniLM-L6-v2", "all-MiniLM-L6-v2.fused", "resnet-50"]}


def export():
    import torch
    import transformers
    from onnxruntime.transformers.optimizer import optimize_model

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModel.from_pretrained(MINILM, attn_implementation="eager")

        def forward(self, ids, mask):
            return self.model(input_ids=ids, attention_mask=mask).last_hidden_state

    def save(model, inputs, axes, path):
        dynamic = dict.fromkeys(inputs, axes)
        settings = {"input_names": list(inputs), "dynamic_axes": dynamic, "dynamo": False, "opset_version": 17}
        torch.onnx.export(model.eval(), tuple(inputs.values()), path, **settings)

    FOLDER.mkdir(parents=True, exist_ok=True)
    plain, fused, resnet = map(str, FILES.values())
    ids = torch.ones(2, 9, dtype=torch.long)
    save(Encoder(), {"ids": ids, "mask": ids.tril(5)}, {0: "batch", 1: "positions"}, plain)
    optimize_model(plain, "bert", 12, 384).save_model_to_file(fused)
    classifier = transformers.AutoModelForImageClassification.from_pretrained(RESNET)
    save(classifier, {"x": torch.zeros(1, 3, 224, 224)}, {0: "batch"}, resnet)


@cache
def session(name):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(FILES[name], options, providers=["CPUExecutionProvider"])


@cache
def tokenizer():
    loaded = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    loaded.enable_truncation(256)
    loaded.enable_padding()
    return loaded


def embed(model, batch, texts):
    """As sentence-transformers does it, in batches of like length."""
    order = np.argsort([-len(text) for text in texts], kind="stable")
    vectors = np.empty((len(texts), 384), np.float32)
    for start in range(0, len(texts), batch):
        chosen = order[start : start + batch]
        rows = tokenizer().encode_batch([texts[at] for at in chosen])
        ids, mask = np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])
        sums = (mask[:, None].astype(np.float32) @ model.run(None, {"ids": ids, "mask": mask})[0])[:, 0]
        vectors[chosen] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return vectors


def forward(model, batch, images):
    pixels = np.ones((batch, 3, 224, 224), np.float32)
    return np.concatenate([model.run(None, {"x": pixels})[0] for _ in range(images // batch)])


def preprocess(path):
    image = Image.open(path).convert("RGB")
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    cropped = image.resize((width, height), Image.BICUBIC).crop((left, top, left + 224, top + 224))
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]) * 255
    return ((np.asarray(cropped, np.float32) - mean) / deviation).transpose(2, 0, 1)


def classify(model, batch, paths):
    batches = (np.stack([preprocess(path) for path in paths[at : at + batch]]) for at in range(0, len(paths), batch))
    logits = np.concatenate([model.run(None, {"x": pixels})[0] for pixels in batches])
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return -np.sort(-weights / weights.sum(1, keepdims=True))[:, :5]


if not all(path.exists() for path in FILES.values()):
    with redirect_stdout(sys.stderr):
        export()
for line in sys.stdin:
    task = json.loads(line)
    work, model, times = globals()[task["work"]], session(task["model"]), []
    for each in task["inputs"]:
        start = time.perf_counter()
        result = work(model, task["batch"], each)
        times.append((time.perf_counter() - start) * 1000)
    print(json.dumps({"times": times, "numbers": result[0, :5].tolist()}), flush=True)

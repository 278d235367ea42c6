"""The cases of reference.py that have a `task`: whole pipelines, from texts or image files. Each gives one tensor."""

import torch
import transformers
from sklearn.datasets import images
from transformers.image_utils import load_image


def photo(case, folder):
    """Copies a real photograph to the case's folder, and gives its probabilities by label."""
    path = folder / "photo.jpg"
    with open(f"{images.__path__[0]}/{case['photo']}", "rb") as file:
        path.write_bytes(file.read())
    return classify({**case, "kind": "image-classification", "items": [str(path)]}, folder)


def classify(case, folder):
    pipeline = transformers.pipeline(case["kind"], case.get("source", str(folder)), device="cpu")
    labels = list(pipeline.model.config.id2label.values())
    settings = {"truncation": True} if case["kind"] == "text-classification" else {}
    answers = pipeline(case["items"], top_k=len(labels), **settings)
    # ImageNet has two labels of the same name, so the scores stay in their order of rank.
    return torch.tensor([[each["score"] for each in answer] for answer in answers])


def preprocess(case, folder):
    processor = transformers.AutoImageProcessor.from_pretrained(case["processor"], backend="pil")
    return processor(load_image(case["image"]), return_tensors="pt")["pixel_values"]


def embed(case, folder):
    """With `pooling`, it first saves the modules around the tiny model in the folder."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    if "pooling" in case:
        encoder = modules.Transformer(str(folder), max_seq_length=case["maxLength"])
        steps = [encoder, modules.Pooling(encoder.get_embedding_dimension(), **case["pooling"])]
        for step in case["steps"]:
            if step == "Normalize":
                steps.append(modules.Normalize())
            else:
                inputs, outputs, bias, activation = step
                steps.append(modules.Dense(inputs, outputs, bias, getattr(torch.nn, activation)()))
        SentenceTransformer(modules=steps, **case["settings"]).save(str(folder), create_model_card=False)
    model = SentenceTransformer(case.get("source", str(folder)), device="cpu")
    return model.encode(case["texts"], convert_to_tensor=True, **case.get("options", {}))

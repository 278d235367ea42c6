"""The benchmark's networks, each with an example of its inputs. The time does not depend on the weights, so most are random."""

import timm
import torch
import transformers
from torch import nn

TEXT = "The lighthouse keeper climbed the stairs at dusk, lit the lamp, and watched the boats come home. "
HIDDEN = -1e4


def unit(inputs, outputs, size=1, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs), nn.SiLU())


class CrossStage(nn.Module):
    def __init__(self, inputs, outputs, depth, shortcut):
        super().__init__()
        half = outputs // 2
        self.first, self.last, self.shortcut = unit(inputs, outputs), unit((2 + depth) * half, outputs), shortcut
        self.blocks = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth))

    def forward(self, x):
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.shortcut else block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """YOLOv8n's shape, for 80 classes, up to the distances to each box's sides."""

    def __init__(self):
        super().__init__()
        self.stem = unit(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), CrossStage(width, width, depth, True))
            for width, depth in [(32, 1), (64, 2), (128, 2), (256, 1)]
        )
        self.before_pools, self.after_pools = unit(256, 128), unit(512, 256)
        self.ups = nn.ModuleList(CrossStage(3 * width, width, 1, False) for width in (128, 64))
        self.strides = nn.ModuleList(unit(width, width, 3, 2) for width in (64, 128))
        self.downs = nn.ModuleList(CrossStage(3 * width, 2 * width, 1, False) for width in (64, 128))
        self.sides, self.classes = (
            nn.ModuleList(nn.Sequential(unit(width, n, 3), unit(n, n, 3), nn.Conv2d(n, n, 1)) for width in (64, 128, 256))
            for n in (64, 80)
        )

    def forward(self, image):
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        pools = [self.before_pools(maps[-1])]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        rising = [self.after_pools(torch.cat(pools, 1))]
        for up, skip in zip(self.ups, maps[3:1:-1]):
            rising.append(up(torch.cat([nn.functional.interpolate(rising[-1], scale_factor=2), skip], 1)))
        levels = [rising[-1]]
        for stride, down, skip in zip(self.strides, self.downs, rising[1::-1]):
            levels.append(down(torch.cat([stride(levels[-1]), skip], 1)))
        heads = [torch.cat([side(x), label(x)], 1) for x, side, label in zip(levels, self.sides, self.classes)]
        bins, scores = torch.cat([head.view(1, 144, -1) for head in heads], 2).split([64, 80], 1)
        distances = nn.functional.conv2d(bins.view(1, 4, 16, -1).transpose(1, 2).softmax(1), torch.arange(16.0).view(1, 16, 1, 1))
        return torch.cat([distances.view(1, 4, -1), scores.sigmoid()], 1)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(10000, 256), nn.Linear(512, 32)
        self.lstm = nn.LSTM(256, 256, 2, batch_first=True, bidirectional=True)

    def forward(self, ids):
        return self.head(self.lstm(self.embedding(ids))[0])


class Masked(nn.Module):
    """coremltools cannot convert the code with which transformers 5 makes its masks."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, targets=None):
        padding = (1 - mask[:, None, None].float()) * HIDDEN
        if targets is None:
            return self.model(ids, padding)[0]
        places = torch.arange(targets.shape[1])
        causal = (places > places[:, None])[None, None].float() * HIDDEN
        return self.model(ids, padding, targets, causal, use_cache=False)[0]


def for_images(model, size=224):
    """Batch norms first learn the statistics of the random weights, as training would, so that float16 holds the values."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
            nn.init.uniform_(layer.weight, 0.2, 0.6)
            nn.init.normal_(layer.bias, 0.5, 0.2)
    model.train()(torch.randn(2, 3, size, size))
    return model, {"image": torch.randn(1, 3, size, size)}


def tokens_of(name, length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    encoded = tokenizer(TEXT * (length // 25), padding="max_length", max_length=length, return_tensors="pt")
    return {"ids": encoded.input_ids.int(), "mask": encoded.attention_mask.int()}


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return Masked(transformers.AutoModel.from_pretrained(name, attn_implementation="eager")), tokens_of(name, 128)


def t5():
    name = "google-t5/t5-small"
    model = transformers.T5ForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
    inputs = tokens_of(name, 128)
    return Masked(model), inputs | {"targets": inputs["ids"][:, :32].clone()}


NETWORKS = {
    "resnet18": lambda: (timm.create_model("resnet18.a1_in1k", pretrained=True), {"image": torch.randn(1, 3, 224, 224)}),
    "mobilenet-v2": lambda: for_images(timm.create_model("mobilenetv2_100")),
    "mobilenet-v3": lambda: for_images(timm.create_model("mobilenetv3_large_100")),
    "efficientnet-b0": lambda: for_images(timm.create_model("efficientnet_b0")),
    "yolo-v8n": lambda: for_images(Yolo(), 640),
    "swin-t": lambda: for_images(timm.create_model("swin_tiny_patch4_window7_224")),
    "minilm": minilm,
    "t5-small": t5,
    "lstm": lambda: (Tagger(), {"ids": torch.randint(10000, (1, 128)).int()}),
}

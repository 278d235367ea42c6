"""What transformers and PEFT give for the models and adapters that peft.test.js has saved in this folder."""

import json
import shutil
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

task = json.loads(Path("task.json").read_text())
ids, mask, labels = (torch.tensor(task[name]) for name in ("ids", "mask", "labels"))
flat = lambda t: t.detach().flatten().tolist()


def base(name):
    return AutoModelForCausalLM.from_pretrained(
        f"{name}/base", attn_implementation="eager"
    ).eval()


def train(model, loss_of):
    optimizer = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad],
        lr=task["lr"],
        weight_decay=0,
    )
    losses = []
    for _ in range(task["steps"]):
        optimizer.zero_grad()
        loss = loss_of(model)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def fine_tune(name):
    model = PeftModel.from_pretrained(
        base(name), f"{name}/start", is_trainable=True
    ).eval()
    losses = train(
        model, lambda m: m(input_ids=ids, attention_mask=mask, labels=labels).loss
    )
    model.save_pretrained(f"{name}/trained")
    return {"losses": losses, "logits": flat(model(input_ids=ids[:1]).logits)}


def base_encoder():
    layer = torch.nn.TransformerEncoderLayer(16, 2, 64, dropout=0, batch_first=True)
    layer.load_state_dict(load_file("encoder/base.safetensors"))
    return layer.requires_grad_(False)


def adapted_encoder(adapters):
    return PeftModel.from_pretrained(
        base_encoder(), f"encoder/{adapters}", is_trainable=True
    ).train()


def encoder():
    """PEFT's steps for MultiheadAttention drift from autograd's, so these add B × A to the weights directly."""
    x = load_file("encoder/input.safetensors")["x"]
    layer, model = base_encoder(), adapted_encoder("start")
    weights = {
        f"{path}.weight": path for path in ("linear1", "linear2", "self_attn.out_proj")
    }
    weights["self_attn.in_proj_weight"] = "self_attn"
    matrices = {
        name.replace("base_layer.", ""): matrix
        for name, matrix in model.base_model.model.named_parameters()
    }

    def loss_of(_):
        change = lambda path: (
            matrices[f"{path}.lora_B.default.weight"]
            @ matrices[f"{path}.lora_A.default.weight"]
        )
        merged = {
            name: layer.get_parameter(name) + change(path)
            for name, path in weights.items()
        }
        return (torch.func.functional_call(layer, merged, (x,)) * x).mean()

    losses = train(model, loss_of)
    model.save_pretrained("encoder/trained")
    return {"losses": losses, "output": flat(model(x))}


def old_encoder():
    """The same files, as a PEFT would have left them that wrote no version."""
    shutil.copytree("encoder/trained", "encoder/old")
    path = Path("encoder/old/adapter_config.json")
    config = json.loads(path.read_text())
    del config["peft_version"]
    path.write_text(json.dumps(config))
    return flat(adapted_encoder("old")(load_file("encoder/input.safetensors")["x"]))


def every_option():
    torch.manual_seed(0)
    config = LoraConfig(
        r=4,
        lora_alpha=3,
        use_rslora=True,
        target_modules=["q_proj", "down_proj"],
        rank_pattern={"down_proj": 2},
        alpha_pattern={r"1\.self_attn.q_proj": 7},
        modules_to_save=["post_attention_layernorm", "lm_head"],
        bias="lora_only",
        task_type="CAUSAL_LM",
    )
    model = get_peft_model(base("llama"), config).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(0, 0.3)
    model.save_pretrained("llama/every-option")
    return flat(model(input_ids=ids[:1]).logits)


def inside():
    model = base("llama")
    patterns = model(ids[:1], output_attentions=True).attentions
    # Head 1 writes nothing if the columns that read it are zeros.
    model.model.layers[0].self_attn.o_proj.weight.data[:, 8:16] = 0
    return {
        "patterns": [flat(each) for each in patterns],
        "ablated": flat(model(ids[:1]).logits),
    }


mixed = PeftModel.from_pretrained(base("llama"), "llama/mixed")
results = {
    "llama": fine_tune("llama"),
    "gpt2": fine_tune("gpt2"),
    "encoder": encoder(),
    "inside": inside(),
}
results["oldEncoder"] = old_encoder()
print(
    json.dumps(
        {
            **results,
            "everyOption": every_option(),
            "mixed": flat(mixed(input_ids=ids[:1]).logits),
        }
    )
)

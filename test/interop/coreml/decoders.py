"""Small language models with random weights, as coremltools converts them, against transformers.

Earlier releases of `metalbook export` wrote packages of this form, which must still run.
"""

import coremltools as ct
import numpy as np
import torch
import transformers
from coremltools.converters.mil.mil.scope import ScopeSource

SIZES = {"vocab_size": 90, "hidden_size": 64, "num_hidden_layers": 2, "initializer_range": 0.15}
CONFIGS = [
    transformers.GPT2Config(num_attention_heads=2, **SIZES),
    transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, intermediate_size=96, **SIZES),
]
# A prompt, single tokens, a few at once, and then one past a whole block of keys.
ENDS = [19, 20, 21, 22, 23, 26, 140, 141]


class Decoder(torch.nn.Module):
    """Takes the new tokens, and a mask as wide as all the tokens so far, which gives their position."""

    def __init__(self, model, context):
        super().__init__()
        config = model.config
        self.model = model
        self.context = context
        self.heads = config.num_attention_heads
        self.key_heads = getattr(config, "num_key_value_heads", None) or self.heads
        self.depth = getattr(config, "head_dim", None) or config.hidden_size // self.heads
        shape = (config.num_hidden_layers, 1, self.key_heads, context, self.depth)
        self.register_buffer("keyCache", torch.zeros(shape))
        self.register_buffer("valueCache", torch.zeros(shape))

    def split_heads(self, x, heads):
        return x.reshape(1, -1, heads, self.depth).transpose(1, 2)

    def share_heads(self, x):
        copies = self.heads // self.key_heads
        return x if copies == 1 else x[:, :, None].repeat(1, 1, copies, 1, 1).reshape(1, self.heads, -1, self.depth)

    def attend(self, layer, q, k, v, mask, start, end):
        self.keyCache[layer, :, :, start:end] = k
        self.valueCache[layer, :, :, start:end] = v
        keys = self.share_heads(self.keyCache[layer, :, :, :end])
        values = self.share_heads(self.valueCache[layer, :, :, :end])
        mixed = torch.nn.functional.scaled_dot_product_attention(q, keys, values, attn_mask=mask)
        return mixed.transpose(1, 2).reshape(1, -1, self.heads * self.depth)

    def forward(self, ids, mask):
        end = mask.shape[-1]
        return self.model.lm_head(self.hidden(ids, mask, end - ids.shape[-1], end))


class Gpt2(Decoder):
    @staticmethod
    def project(layer, x):
        return torch.nn.functional.linear(x, layer.weight.t(), layer.bias)

    def activate(self, mlp, x):
        is_tanh = self.model.config.activation_function == "gelu_new"
        return torch.nn.functional.gelu(x, approximate="tanh") if is_tanh else mlp.act(x)

    def hidden(self, ids, mask, start, end):
        body = self.model.transformer
        x = body.wte(ids) + body.wpe.weight[start:end]
        for layer, block in enumerate(body.h):
            parts = self.project(block.attn.c_attn, block.ln_1(x)).split(self.heads * self.depth, dim=2)
            q, k, v = (self.split_heads(part, self.heads) for part in parts)
            x = x + self.project(block.attn.c_proj, self.attend(layer, q, k, v, mask, start, end))
            wide = self.activate(block.mlp, self.project(block.mlp.c_fc, block.ln_2(x)))
            x = x + self.project(block.mlp.c_proj, wide)
        return body.ln_f(x)


class Llama(Decoder):
    def __init__(self, model, context):
        super().__init__(model, context)
        # Tables, because float16 cannot hold the angles themselves accurately.
        cosines, sines = model.model.rotary_emb(torch.zeros(1), torch.arange(context)[None])
        self.cosines, self.sines = (torch.nn.Parameter(table[0], requires_grad=False) for table in (cosines, sines))

    def rotate(self, x, cosines, sines):
        half = self.depth // 2
        return x * cosines + torch.cat((-x[..., half:], x[..., :half]), dim=-1) * sines

    def hidden(self, ids, mask, start, end):
        body = self.model.model
        x = body.embed_tokens(ids)
        angles = self.cosines[start:end], self.sines[start:end]
        for layer, block in enumerate(body.layers):
            attention, normal = block.self_attn, block.input_layernorm(x)
            q = self.rotate(self.split_heads(attention.q_proj(normal), self.heads), *angles)
            k = self.rotate(self.split_heads(attention.k_proj(normal), self.key_heads), *angles)
            v = self.split_heads(attention.v_proj(normal), self.key_heads)
            x = x + attention.o_proj(self.attend(layer, q, k, v, mask, start, end))
            x = x + block.mlp(block.post_attention_layernorm(x))
        return body.norm(x)


DECODERS = {"gpt2": Gpt2, "llama": Llama}


def fits_float16(op):
    """RMS norm squares numbers in the thousands, so its steps stay in float32."""
    modules = "".join(op.scopes.get(ScopeSource.TORCHSCRIPT_MODULE_TYPE, []))
    return "norm" not in modules.lower() or op.op_type == "layer_norm"


def convert(model, context):
    decoder = DECODERS[model.config.model_type](model, context).eval()
    with torch.no_grad():
        traced = torch.jit.trace(
            decoder, (torch.zeros((1, 2), dtype=torch.int32), torch.zeros((1, 1, 2, 3))), check_trace=False
        )
    new, seen = ct.RangeDim(1, context, default=1), ct.RangeDim(1, context, default=1)
    cache = tuple(decoder.keyCache.shape)
    return ct.convert(
        traced,
        inputs=[
            ct.TensorType(name="inputIds", shape=(1, new), dtype=np.int32),
            ct.TensorType(name="causalMask", shape=(1, 1, new, seen), dtype=np.float16),
        ],
        outputs=[ct.TensorType(name="logits", dtype=np.float16)],
        states=[
            ct.StateType(ct.TensorType(shape=cache, dtype=np.float16), name) for name in ("keyCache", "valueCache")
        ],
        compute_precision=ct.transform.FP16ComputePrecision(op_selector=fits_float16),
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    )


def write(add):
    for config in CONFIGS:
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        ids = torch.randint(config.vocab_size, (1, ENDS[-1]))
        logits = model(ids).logits
        runs = []
        for start, end in zip([0, *ENDS], ENDS):
            mask = torch.full((1, 1, end - start, end), -torch.inf).triu(start + 1)
            runs.append(({"inputIds": ids[:, start:end].int(), "causalMask": mask}, {"logits": logits[:, start:end]}))
        add(f"cached decoding with {config.model_type}", convert(model, 160), runs, 0.03)

// The models of the training suite. peer.py has the same ones.
import { models, nn, tensor, type PretrainedModel, type Tensor } from "metalbook";

export type Model =
  | { readonly kind: "MLP"; readonly batch: number; readonly widths: readonly number[] }
  | { readonly kind: "ResNet"; readonly batch: number; readonly widths: readonly number[]; readonly blocks: number }
  | {
      readonly kind: "GPT";
      readonly batch: number;
      readonly positions: number;
      readonly width: number;
      readonly heads: number;
      readonly layers: number;
    }
  | {
      readonly kind: "LoRA";
      readonly batch: number;
      readonly positions: number;
      readonly config: Readonly<Record<string, unknown>>;
      readonly weights: Case["dtype"];
      readonly targets: string | readonly string[];
    };

export interface Case {
  readonly name: string;
  readonly model: Model;
  readonly dtype: "float32" | "bfloat16";
}

const [CLASSES, SIDE, VOCABULARY] = [10, 32, 96];

export const sixLayerGpt = (isGpu: boolean): Model => ({
  kind: "GPT",
  batch: isGpu ? 64 : 2,
  positions: isGpu ? 256 : 128,
  width: 384,
  heads: 6,
  layers: 6,
});

export function casesFor(isGpu: boolean): Case[] {
  const wide = isGpu ? 2048 : 1024;
  const sized: [string, Model][] = [
    ["small", { kind: "MLP", batch: 64, widths: [784, 256, 256] }],
    ["large", { kind: "MLP", batch: isGpu ? 4096 : 512, widths: [wide, wide, wide, wide] }],
    ["small", { kind: "ResNet", batch: isGpu ? 128 : 16, widths: [16, 32, 64], blocks: 1 }],
    [
      "large",
      { kind: "ResNet", batch: isGpu ? 256 : 16, widths: isGpu ? [64, 128, 256, 512] : [32, 64, 128], blocks: 2 },
    ],
    ["small", { kind: "GPT", batch: 12, positions: 64, width: 128, heads: 4, layers: 4 }],
    ["large", sixLayerGpt(isGpu)],
  ];
  return sized.flatMap(([size, model]) =>
    (["float32", "bfloat16"] as const).map((dtype) => ({ name: `${model.kind}, ${size}, ${dtype}`, model, dtype })),
  );
}

type Network = InstanceType<typeof nn.Sequential> | Gpt | PretrainedModel;

class Block extends nn.Module {
  readonly norm1;
  readonly qkv;
  readonly out;
  readonly norm2;
  readonly up;
  readonly down;

  constructor(
    width: number,
    readonly heads: number,
  ) {
    super();
    this.norm1 = new nn.LayerNorm(width);
    this.qkv = new nn.Linear(width, 3 * width);
    this.out = new nn.Linear(width, width);
    this.norm2 = new nn.LayerNorm(width);
    this.up = new nn.Linear(width, 4 * width);
    this.down = new nn.Linear(4 * width, width);
  }

  forward(x: Tensor): Tensor {
    const [batch, positions] = x.shape;
    const parts = this.qkv.forward(this.norm1.forward(x)).split(3, -1);
    const [q, k, v] = parts.map((part) => part.reshape([batch, positions, this.heads, -1]).swapAxes(1, 2));
    const mixed = x.add(this.out.forward(nn.attention(q, k, v, { causal: true }).swapAxes(1, 2).reshape(x.shape)));
    return mixed.add(this.down.forward(nn.gelu(this.up.forward(this.norm2.forward(mixed)))));
  }
}

class Gpt extends nn.Module {
  readonly tokens;
  readonly places;
  readonly blocks;
  readonly norm;
  readonly head;

  constructor({ positions, width, heads, layers }: Extract<Model, { kind: "GPT" }>) {
    super();
    this.tokens = new nn.Embedding(VOCABULARY, width);
    this.places = tensor.zeros([positions, width]);
    this.blocks = Array.from({ length: layers }, () => new Block(width, heads));
    this.norm = new nn.LayerNorm(width);
    this.head = new nn.Linear(width, VOCABULARY);
  }

  forward(ids: Tensor): Tensor {
    const x = this.blocks.reduce((hidden, block) => block.forward(hidden), this.tokens.forward(ids).add(this.places));
    return this.head.forward(this.norm.forward(x));
  }
}

/** A network, with a batch of inputs and labels. */
export function build(model: Model): [Network, Tensor, Tensor] {
  const { batch } = model;
  if (model.kind === "GPT" || model.kind === "LoRA") {
    const ids = (): Tensor => tensor.randint(0, VOCABULARY, [batch, model.positions]);
    if (model.kind === "GPT") return [new Gpt(model), ids(), ids()];
    const { config, weights, targets } = model;
    return [nn.lora(models.fromConfig(config, { dtype: weights }), { rank: 8, targets }), ids(), ids()];
  }
  const { widths } = model;
  const [head, labels] = [new nn.Linear(widths.at(-1)!, CLASSES), tensor.randint(0, CLASSES, [batch])];
  if (model.kind === "MLP") {
    const hidden = widths.slice(1).flatMap((width, at) => [new nn.Linear(widths[at], width), nn.relu]);
    return [new nn.Sequential(...hidden, head), tensor.randn([batch, widths[0]]), labels];
  }
  const blocks = widths.flatMap((width, stage) =>
    Array.from({ length: model.blocks }, (_, at) =>
      stage > 0 && at === 0
        ? new nn.ResidualBlock(widths[stage - 1], width, { stride: 2 })
        : new nn.ResidualBlock(width),
    ),
  );
  const network = new nn.Sequential(new nn.ConvBlock(3, widths[0]), ...blocks, (x) => x.mean([2, 3]), head);
  return [network, tensor.randn([batch, 3, SIDE, SIDE]), labels];
}

/** A step as users write it, which gives the loss. */
export function trainingStep(network: Network, dtype: Case["dtype"]): (x: Tensor, y: Tensor) => Tensor {
  const optimizer = new nn.AdamW(network, { lr: 1e-3 });
  const lossAndGradients = tensor.valueAndGrad((net: Network, x: Tensor, y: Tensor) =>
    nn.autocast(dtype, () => nn.crossEntropy(net.forward(x), y)),
  );
  return (x, y) => {
    const [loss, gradients] = lossAndGradients(network, x, y);
    optimizer.step(gradients);
    return loss;
  };
}

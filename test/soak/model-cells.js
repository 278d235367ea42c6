// The soak's cells that train and generate. See cells.js.

// With this rate, one step takes every weight of `fitted` to the target exactly.
export const MODELS = `const fitted = new nn.Linear(4, 1, { bias: false }), descent = new nn.SGD(fitted, { lr: 0.5 });
fitted.weight = tensor.zeros([1, 4]);
const fit = (target) => {
  const [loss, gradients] = tensor.valueAndGrad((net) => net.forward(tensor.eye(4)).sub(target).square().sum())(fitted);
  descent.step(gradients);
  return loss;
};
const compiledFit = tensor.compile(fit);
const decoder = models.fromConfig(
  { model_type: "llama", vocab_size: 96, hidden_size: 64, intermediate_size: 128, num_hidden_layers: 2,
    num_attention_heads: 2, max_position_embeddings: 128, initializer_range: 0.2 },
  { seed: 0 },
);`;

export const ENDLESS = [
  "while (true) { laps++; compiledFit(tensor(laps % 100)).item(); echo++; }",
  "while (true) { laps++; fit(tensor(laps % 100)).item(); echo++; }",
  "while (true) { laps++; await decoder.generate({ prompt: [1, 2, 3], maxTokens: 100, endTokens: [] }); echo++; }",
];

export const KINDS = {
  train: [
    2,
    (id, { below }) => {
      const [rows, mode] = [8 << below(4), ["plain", "compiled"][below(2)]];
      const code = `{
      const net = new nn.Sequential(new nn.Linear(8, 32), nn.gelu, new nn.LayerNorm(32), new nn.Linear(32, 2));
      const optimizer = new nn.AdamW(net, { lr: 0.02 }), x = tensor.randn([${rows}, 8]);
      const labels = x.sum(1).gt(0).astype("int32");
      const plain = () => {
        const [loss, gradients] = tensor.valueAndGrad((own) => nn.crossEntropy(own.forward(x), labels))(net);
        optimizer.step(gradients);
        return loss;
      };
      const compiled = tensor.compile(plain);
      const losses = Array.from({ length: 20 }, () => ${mode}().item());
      losses[19] < losses[0] / 2;
    }`;
      return { code, result: "true" };
    },
  ],
  compiledStep: [
    3,
    (id) => ({
      code: `compiledFit(tensor(${id % 1000})); compiledFit(tensor(${(id % 1000) + 3})).item() + fitted.weight.sum().item()`,
      result: String(4 * 3 ** 2 + 4 * ((id % 1000) + 3)),
    }),
  ],
  generate: [
    2,
    (id, { below }) => {
      const prompt = Array.from({ length: 1 + below(40) }, () => below(96));
      // Each token must be the likeliest, but for rounding, by a plain pass over the whole text.
      const code = `{
      const prompt = [${prompt}];
      const { tokenIds } = await decoder.generate({ prompt, maxTokens: ${1 + below(30)}, temperature: 0, endTokens: [] });
      const all = tensor([[...prompt, ...tokenIds]], { dtype: "int32" });
      const logits = decoder.forward(all).toArray()[0].slice(prompt.length - 1);
      tokenIds.length > 0 && tokenIds.every((token, at) => logits[at][token] > Math.max(...logits[at]) - 0.01);
    }`;
      return { code, result: "true" };
    },
  ],
};

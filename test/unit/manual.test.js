// The manual's tables against the code, and its links. test/interop/manual.test.js runs its examples.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "chai";
import { ShaderError, Tensor, metal, nn, tensor } from "metalbook";
import { STAGES } from "#kernel/coreml/classic/index.js";
import { fieldsOf } from "#kernel/coreml/format/message.js";
import { LAYER_KINDS } from "#kernel/coreml/layers/kinds.js";
import { OPS } from "#kernel/coreml/ops/index.js";
import { describeShader } from "#kernel/msl/assist/assist.js";
import { standardLibraryNames } from "#kernel/msl/standard-library.js";
import { builtInType } from "#kernel/msl/syntax/vocabulary.js";
import { PAGES, ROOT, blocksOf, readPage } from "../support/manual.js";
import { thrownBy } from "../support/shaders.js";

/** The rows of the first table under a heading, as lists of cells. */
function tableUnder(page, heading) {
  const [table] = /(^\|.*\n)+/m.exec(readPage(page).split(`# ${heading}\n`)[1]);
  const rows = table.trim().split("\n").slice(2);
  return rows.map((row) =>
    row
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim().replaceAll("`", "")),
  );
}

function expand(word) {
  const [whole, choices] = /\{(.*?)\}/.exec(word) ?? [];
  return whole ? choices.split(",").flatMap((choice) => expand(word.replace(whole, choice))) : [word];
}

const namesIn = (rows) => rows.flatMap((row) => row.at(-1).split(" ").flatMap(expand));
const sorted = (names) => [...names].sort();

describe("the manual", () => {
  it("lists the functions of our metal_stdlib", () => {
    const types =
      /^(texture|is_null|os_log|atomic$|memory_order|thread_scope|simdgroup_(matrix|.*8x8)|(simd|quad)_vote)/;
    const traits = /^(is|remove|add|make)_(?!filled)|_[tv]$|_(type|constant|if|sequence)$/;
    const others = `access address array border_color component conditional conjunction coord decay declval disjunction
      fast filter gradient2d gradient3d level lod_clamp mag_filter matrix max_anisotropy mem_flags min_filter mip_filter
      initializer_list memory_coherence memory_coherence_device memory_coherence_threadgroup
      negation numeric_limits packed_vec precise r_address s_address sampler t_address uniform vec vec_elements`.split(
      /\s+/,
    );
    const functions = standardLibraryNames().filter(
      (name) => ![builtInType, types, traits].some((pattern) => pattern.test(name)) && !others.includes(name),
    );
    expect(sorted(namesIn(tableUnder("msl.md", "Functions")))).to.deep.equal(sorted([...functions, "as_type"]));
  });

  it("lists no function of Metal that the editor cannot explain", () => {
    for (const name of namesIn(tableUnder("msl.md", "Functions"))) {
      const source = `kernel void k() { ${name}(`;
      const [entry] = describeShader(source, source.length);
      expect(entry?.signature, name).to.match(new RegExp(`^\\S.* ${name}[(<].*\\)$`));
      expect(entry.summary, name).to.match(/^\S.+\.$/);
    }
  });

  it("lists features of Metal that are refused by name", () => {
    const rows = tableUnder("msl.md", "What is not");
    expect(rows).to.have.length.above(5);
    for (const [feature, source] of rows) {
      const error = thrownBy(() => metal.compile(`using namespace metal;\n${source}`));
      expect(error).to.be.instanceOf(ShaderError);
      expect(error.message.toLowerCase())
        .to.include(feature.toLowerCase())
        .and.match(/:2:\d+: .*not supported/);
    }
  });

  it("lists Core ML's ops, models and layers", () => {
    expect(sorted(namesIn(tableUnder("coreml-ops.md", "ML programs")))).to.deep.equal(
      sorted([...OPS.keys(), "classify", "const"]),
    );
    const [run, refused, refusedLayers] = tableUnder("coreml-ops.md", "Older models").map((row) =>
      sorted(namesIn([row])),
    );
    const kindsOf = (message, first) => fieldsOf(message).flatMap(({ id, name }) => (id >= first ? name : []));
    const runs = (kind) => STAGES.has(kind) || /^(mlProgram|neuralNetwork|pipeline)/.test(kind);
    expect(run).to.deep.equal(sorted(kindsOf("Model", 200).filter(runs)));
    expect(refused).to.deep.equal(sorted(kindsOf("Model", 200).filter((kind) => !runs(kind))));
    expect(refusedLayers).to.deep.equal(
      sorted(kindsOf("NeuralNetworkLayer", 100).filter((kind) => !LAYER_KINDS.has(kind))),
    );
  });

  it("adds an operation that works, gradient and replay included", async () => {
    const { code } = blocksOf(readPage("architecture-operations.md")).find(({ code }) =>
      code.includes("definePrimitive"),
    );
    const base = import.meta.resolve("#kernel/ops/reduce/squares.js");
    const module = code.replace(/from "(.*)"/g, (_, path) => `from "${new URL(path, base)}"`);
    const { sumOfSquares } = await import(`data:text/javascript,${encodeURIComponent(module)}`);
    const sums = (x) => Tensor.build(() => sumOfSquares([Tensor.valueFor("sums", x)], { scale: 10 })[0]);
    const f = tensor.compile(tensor.valueAndGrad((x) => sums(x).sum()));
    const results = [1, 2].map((x) => f(tensor([[x, 3]])).map((t) => t.toArray()));
    expect(results.join(" ")).to.equal("100,20,60 130,40,60");
  });

  it("names everything in tensor and nn", () => {
    const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(tensor(1))).filter((name) => !(name in {}));
    const missing = (names, ...pages) =>
      names.filter((name) => !pages.some((page) => new RegExp(`[\`.]${name}\\b`).test(readPage(page))));
    expect(
      missing(
        [...[tensor, tensor.fft, tensor.linalg].flatMap(Object.keys), ...methods],
        "tensors.md",
        "numerics.md",
        "gradients.md",
        "files.md",
        "compile.md",
      ),
    ).to.deep.equal([]);
    expect(missing(Object.keys(nn), "nn.md", "training.md", "inspecting.md", "lora.md")).to.deep.equal([]);
  });

  it("has no broken link, and the README leads to every page", () => {
    const files = ["README.md", "CHANGELOG.md", ...PAGES.map((page) => `docs/${page}`)].map((file) => join(ROOT, file));
    const anchorsOf = (file) =>
      Array.from(readFileSync(file, "utf8").matchAll(/^#+ (.*)/gm), ([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
    for (const file of files) {
      for (const [, path, anchor] of readFileSync(file, "utf8").matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
        const target = path ? join(dirname(file), path) : file;
        expect(existsSync(target), `${file} links to ${path}`).to.equal(true);
        if (anchor) expect(anchorsOf(target), `${file} links to ${path}`).to.include(anchor);
      }
    }
    for (const page of PAGES) expect(readFileSync(files[0], "utf8")).to.include(`(docs/${page})`);
  });
});

// Compiles source as one string, logs as Clang does, and binds arguments by their indices.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { SystemCompiler } from "#kernel/backends/cpu/compiler.js";
import { firstChecks } from "#kernel/device/inspection/first-checks.js";
import { likelyForm } from "#kernel/device/arguments.js";
import { decodeHalf } from "#kernel/device/half.js";
import { resolveDevice } from "#kernel/device/metal.js";
import { layOutArguments } from "#kernel/msl/argument-layout.js";
import { DTYPES } from "#kernel/graph/dtype.js";

const TEXTURE_TYPES = {
  texture1d: "1D",
  texture1d_array: "1DArray",
  texture2d: "2D",
  texture2d_array: "2DArray",
  texture3d: "3D",
  texture_buffer: "buffer",
};
/** As if registers ran short, until room is asked for. */
const USUAL_MAX_THREADS = 448;

/** Our shaders for a GPU never run on a CPU in earnest, and optimizing them for one took a third of the tests' time. */
function lightlyOptimized(build) {
  const { flags } = SystemCompiler.prototype;
  SystemCompiler.prototype.flags = function (options) {
    return flags.call(this, options).map((flag) => (flag === "-O3" && !options.guarded ? "-O1" : flag));
  };
  try {
    return build();
  } finally {
    SystemCompiler.prototype.flags = flags;
  }
}

function asClangWould(source, { message, location }) {
  const above = source.split(/\r\n?|\n/).slice(0, location.line - 1);
  const marker = above.findLastIndex((line) => line.startsWith("#line"));
  const [, first, file] = /(\d+) "(.*)"/.exec(above[marker]);
  const column = Buffer.byteLength([...location.source].slice(0, location.column - 1).join("")) + 1;
  return `${file}:${Number(first) + above.length - marker - 1}:${column}: ${message}\n${location.source}\n`;
}

export function compileLibrary({ source, fastMath }) {
  assert(!/#\s*include\s*"/.test(source), "Apple's compiler has no folders to search");
  const isOurs = /struct Parameters \{[^]*constant Parameters& p,/.test(source);
  const folder = process.env.METALBOOK_KEEP_SHADERS;
  if (isOurs && folder) writeFileSync(join(folder, `${createHash("sha1").update(source).digest("hex")}.metal`), source);
  try {
    const cpu = resolveDevice("cpu");
    return { source, library: isOurs ? cpu.compileBuiltIn(source) : cpu.compile(source, { fastMath }) };
  } catch (error) {
    const located = error.diagnostics?.filter(({ location }) => location) ?? [];
    throw located.length > 0 ? new Error(located.map((each) => asClangWould(source, each)).join("")) : error;
  }
}

function constantValue(type, bytes) {
  const { dtype } = type.element ?? type;
  const stored = [...new DTYPES[dtype].array(bytes.buffer)].slice(0, type.length ?? 1);
  const parts = dtype.endsWith("float16") ? stored.map((bits) => decodeHalf(bits, dtype)) : stored;
  return type.kind === "vector" ? parts : parts[0];
}

export function compilePipeline({ library: { library, source }, name, constants, maxThreads }) {
  const stated = Number(/max_total_threads_per_threadgroup\((\d+)\)/.exec(source)?.[1]);
  assert(!stated || !maxThreads || stated === maxThreads, "the pipeline's limit is not the kernel's");
  const { shader } = library.source;
  const typeOf = (constant) => shader.functionConstants.find((each) => each.name === constant).type;
  const values = Object.fromEntries(constants.map((each) => [each.name, constantValue(typeOf(each.name), each.bytes)]));
  const kernel = library.kernel(name, { constants: values });
  const isUsed = ({ condition }) => condition === undefined || !(condition in values) || Boolean(values[condition]);
  const signature = shader.signature(name);
  const parameters = signature.arguments;
  const forms = parameters.map((parameter) => likelyForm(parameter));
  const { staticThreadgroupMemoryLength } = lightlyOptimized(() =>
    kernel.device.driver.compile({
      library: library.source,
      kernel: signature,
      layout: layOutArguments(signature, forms),
      constants: new Map(Object.entries(values).map(([constant, value]) => [constant, [value].flat()])),
    }),
  );
  const facts = {
    maxThreads: stated || maxThreads || USUAL_MAX_THREADS,
    staticThreadgroupMemoryLength,
    bindings: parameters.map((each) => ({ name: each.name, index: each.index, isUsed: isUsed(each) })),
  };
  return { ...facts, pipeline: { ...facts, kernel, parameters: parameters.filter(isUsed) } };
}

export function runDispatch({ pipeline: { kernel, parameters, maxThreads }, bindings, threads, threadgroup }) {
  assert(threadgroup[0] * threadgroup[1] * threadgroup[2] <= maxThreads, "a threadgroup past the pipeline's limit");
  const args = {};
  for (const { name, kind, index, shape, data, condition } of parameters) {
    const found = bindings.filter((each) => each.kind.replace("bytes", "buffer") === kind && each.index === index);
    if (found.length === 0 && condition) continue;
    assert.equal(found.length, 1, `${kind} ${index} is not bound once`);
    const [{ object, offset, bytes, length }] = found;
    if (kind === "texture") assert.equal(object.textureType, TEXTURE_TYPES[shape]);
    if (kind === "threadgroup") assert.equal(length % 16, 0);
    if (bytes) assert(bytes.length <= 4096);
    const value = bytes && (data.kind === "struct" ? bytes : kernel.device.buffer(bytes));
    args[name] =
      kind === "threadgroup"
        ? { bytes: length }
        : (value ?? object.memory?.at(offset) ?? object.pixels ?? object.sampler);
  }
  // A notebook checks the kernel that this one stands in for.
  firstChecks.forgo(kernel);
  lightlyOptimized(() => kernel.dispatch(args, { threads, threadgroup }));
}

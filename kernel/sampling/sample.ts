import type { Buffer } from "../device/buffer.js";
import { DTYPES, floatFor } from "../tensor/dtype.js";
import { Check, inheritChecks } from "../tensor/graph/checks.js";
import { evaluate } from "../tensor/graph/evaluate.js";
import { allocate, type Value } from "../tensor/graph/value.js";
import { astype } from "../tensor/ops/elementwise.js";
import { randomSource, THREEFRY } from "../tensor/ops/random.js";
import { includeRanking, runOnRows } from "../tensor/shaders/ranking.js";
import { Shader } from "../tensor/shaders/shader.js";
import { sizeOf } from "../tensor/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { resolveSettings, type SamplingOptions, type Settings } from "./options.js";

/** What the sampler found on its way, for one row. Masses are in units of the likeliest token's weight. */
export interface Report {
  /** Why there is no token, if there is none. */
  readonly fault: string | undefined;
  readonly token: number;
  /** How many tokens have a chance at all, then how many are left after each filter. */
  readonly possible: number;
  readonly afterTopK: number;
  readonly afterTopP: number;
  /** Of the whole vocabulary, without temperature. */
  readonly wholeMass: number;
  /** Of the tokens that top-k kept, without temperature. */
  readonly topKMass: number;
  /** What top-p took its share of. */
  readonly topPMass: number;
  readonly draw: number;
}

const REPORT_WORDS = 9;
const FAULTS = [undefined, "contains NaN", "is all −∞, so no token can be chosen"];

const HELPERS = `
// floor(total * fraction / 2^64), but at least 1, so that a target of nothing picks the first token.
inline ulong share_of(ulong total, ulong fraction) {
  ulong t0 = total & 0xFFFFFFFFul, t1 = total >> 32, f0 = fraction & 0xFFFFFFFFul, f1 = fraction >> 32;
  ulong middle = t1 * f0 + (t0 * f0 >> 32);
  ulong share = t1 * f1 + (middle >> 32) + ((t0 * f1 + (middle & 0xFFFFFFFFul)) >> 32);
  return share == 0 ? 1 : share;
}

// The total weight of the places up to and including last.
inline ulong mass_of(Row row, SHARED Workspace* w, ulong last, float temperature) {
  if (row.lane == 0) clear_sum(&w->weights[0]);
  meet();
  ulong mine = 0;
  if (row.listed == 0) {
    for (uint i = row.lane; i < row.length; i += LANES) {
      ulong weight = weight_of(row, i, temperature);
      mine += place_of(row, i) <= last ? weight : 0;
    }
  }
  for (uint i = row.lane; i < row.listed; i += LANES) {
    if (place_of(row, w->shortlist[i]) <= last) mine += weight_of(row, w->shortlist[i], temperature);
  }
  add_to_sum(&w->weights[0], mine);
  meet();
  ulong all = get_sum(&w->weights[0]);
  meet();
  return all;
}`;

const BODY = `
  const uint plus_infinity = flip(0x7F800000u), minus_infinity = flip(0xFF800000u);
  if (lane == 0) {
    put(&w->counts[0], ~0u);
    put(&w->counts[1], 0);
    put(&w->counts[2], 0);
  }
  meet();
  uint best = ~0u, possible = 0, certain = 0;
  for (uint i = lane; i < row.length; i += LANES) {
    uint key = key_of(row.elements[i]);
    best = key < best ? key : best;
    possible += key < minus_infinity ? 1 : 0;
    certain += key == plus_infinity ? 1 : 0;
  }
  lower(&w->counts[0], best);
  bump(&w->counts[1], possible);
  bump(&w->counts[2], certain);
  meet();
  best = get(&w->counts[0]);
  possible = get(&w->counts[best == plus_infinity ? 2 : 1]);
  meet();

  device uint* report = reports + group * ${REPORT_WORDS};
  uint fault = best == 0 ? 1 : possible == 0 ? 2 : 0;
  if (lane == 0) {
    report[0] = fault;
    tokens[group] = 0;
  }
  if (fault != 0) return;

  row.greatest = as_type<float>(flip(best));
  Cut kept = {last_place(row, best == plus_infinity ? best : minus_infinity - 1), possible};
  bool needs_whole_mass = p.explains != 0 || (p.uses_top_p != 0 && p.temperature_first == 0);
  ulong whole_mass = needs_whole_mass ? mass_of(row, w, kept.place, 1.0f) : 0;
  if (p.top_k < kept.count) kept = find(row, w, kept.place, 0.0f, ulong(p.top_k));
  uint after_top_k = kept.count;
  ulong top_k_mass = p.explains != 0 ? mass_of(row, w, kept.place, 1.0f) : 0;

  ulong top_p_mass = p.temperature_first != 0 ? mass_of(row, w, kept.place, p.temperature) : whole_mass;
  if (p.uses_top_p != 0) {
    kept = find(row, w, kept.place, p.temperature_first != 0 ? p.temperature : 1.0f, share_of(top_p_mass, p.top_p));
  }

  uint high = group, low = p.stream;
  threefry(p.seed, high, low);
  ulong draw = p.has_draw != 0 ? p.draw : (ulong(high) << 32) | low;
  ulong target = share_of(mass_of(row, w, kept.place, p.temperature), draw);
  uint token = index_of(row, find(row, w, kept.place, p.temperature, target).place);
  if (lane == 0) {
    tokens[group] = int(token);
    report[1] = token;
    report[2] = possible;
    report[3] = after_top_k;
    report[4] = kept.count;
    report[5] = as_type<uint>(float(whole_mass));
    report[6] = as_type<uint>(float(top_k_mass));
    report[7] = as_type<uint>(float(top_p_mass));
    report[8] = uint(draw >> 32);
  }`;

function fixedPoint(fraction: number): bigint {
  return BigInt(Math.floor(fraction * 2 ** 64));
}

/** Queues one shader that filters and draws from every row. */
export function runSampler(
  operation: "sample" | "distribution",
  logits: Value,
  settings: Settings,
  tokens: Buffer,
  reports: Buffer,
): void {
  const { topP, draw } = settings;
  const stride = logits.shape.at(-1)!;
  const floats = astype(logits, floatFor(logits.dtype));
  const shader = new Shader(logits.device, "sample");
  includeRanking(shader, floats.dtype);
  shader.include(THREEFRY);
  shader.include(HELPERS);
  shader.input("elements", DTYPES[floats.dtype].stored, evaluate(floats));
  shader.output("tokens", "int", tokens);
  shader.output("reports", "uint", reports);

  // A given draw uses up none of the global seed's numbers.
  const { seed, stream } = randomSource(operation, settings.seed ?? (draw === undefined ? undefined : 0));
  shader.scalar("seed", "ulong", seed);
  shader.scalar("draw", "ulong", fixedPoint(draw ?? 0));
  shader.scalar("top_p", "ulong", fixedPoint(topP % 1));
  // Kept a normal float32, which a GPU will not flush to 0.
  shader.scalar("temperature", "float", Math.min(Math.max(settings.temperature, 1e-37), 1e37));
  shader.scalar("stream", "uint", stream);
  shader.scalar("top_k", "uint", settings.topK);
  shader.scalar("has_draw", "uint", Number(draw !== undefined));
  shader.scalar("uses_top_p", "uint", Number(topP < 1));
  shader.scalar("temperature_first", "uint", Number(settings.order === "temperature-first"));
  shader.scalar("explains", "uint", Number(operation === "distribution"));
  runOnRows(shader, BODY, logits.size / stride, settings.vocabSize, stride);
}

export function allocateReports({ device, shape }: Value): Buffer {
  return device.scratch(sizeOf(shape.slice(0, -1)) * REPORT_WORDS * 4);
}

/** The first row's report. */
export function readReport(reports: Buffer): Report {
  const words = reports.read(Uint32Array);
  const [fault, token, possible, afterTopK, afterTopP] = words;
  const [wholeMass, topKMass, topPMass] = new Float32Array(words.slice(5, 8).buffer).map((mass) => mass / 2 ** 40);
  return {
    fault: FAULTS[fault],
    token,
    possible,
    afterTopK,
    afterTopP,
    wholeMass,
    topKMass,
    topPMass,
    draw: words[8] / 2 ** 32,
  };
}

function explainFaults(reports: Buffer): string | undefined {
  const words = reports.read(Uint32Array);
  for (let row = 0; row * REPORT_WORDS < words.length; row++) {
    const fault = FAULTS[words[row * REPORT_WORDS]];
    if (fault) return `sample: row ${row} of the logits ${fault}.`;
  }
  return undefined;
}

/** Draws one token from each row of logits. The ids, as int32, stay on the device until they are read. */
export function sample(logits: TensorLike, options: SamplingOptions = {}): Tensor {
  return Tensor.build(() => {
    const value = Tensor.valueFor("sample", logits);
    const settings = resolveSettings("sample", value.shape, options);
    const reports = allocateReports(value);
    const checks = [...inheritChecks([value]), new Check(reports, explainFaults)];
    const [tokens, buffer] = allocate(value.device, "int32", value.shape.slice(0, -1), checks);
    runSampler("sample", value, settings, buffer, reports);
    return tokens;
  });
}

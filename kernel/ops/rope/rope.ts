// Rotary position embeddings: each pair of features turns by its position times its own frequency.

import { DTYPES } from "../../graph/dtype.js";
import { asStrided, stored } from "../../graph/evaluate.js";
import { definePrimitive, type Primitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";

export interface Rotation {
  /** Added to each position. Without a tensor of those, they count from 0. */
  readonly offset: number;
  /** Multiplies the turned features. */
  readonly scale: number;
  /** Whether a pair is two neighbours, and not one feature from each half. */
  readonly interleaved: boolean;
  readonly isInverse: boolean;
}

/** A thread's sines and cosines serve this many heads on a GPU, and all of them on a CPU. */
const GPU_HEADS = 4;

function byShader([x, frequencies, positions]: readonly Value[], rotation: Rotation): Value {
  const [batch, heads, rows, depth] = x.shape;
  const shader = new Shader(x.device, "rope");
  const { base, offset: start, strides } = asStrided(x);
  shader.input("x", base);
  shader.input("frequencies", stored(frequencies));
  if (positions) shader.input("positions", stored(positions));
  const result = shader.result("out", x.dtype, x.shape);
  const { serial, index } = shader;
  const [pairs, ownHeads] = [frequencies.size, serial ? heads : GPU_HEADS];
  const [ownPairs, groups] = [serial ? pairs : 1, Math.ceil(heads / ownHeads)];
  const positionStep = positions?.shape[0] === 1 ? 0 : rows;
  shader.positions({ start, heads, rows, groups, own_heads: ownHeads, position_step: positionStep });
  shader.positions({ batch_step: strides[0], head_step: strides[1], row_step: strides[2], column_step: strides[3] });
  shader.scalar("offset", "float", rotation.offset);
  shader.scalar("scale", "float", rotation.scale);
  shader.scalar("sine_scale", "float", rotation.isInverse ? -rotation.scale : rotation.scale);
  shader.include(`typedef ${DTYPES[x.dtype].stored} Element;
    #define DEPTH ${depth}
    #define PAIRS ${pairs}
    #define OWN ${ownPairs}
    #define AT(column) ${strides[3] === 1 ? "(column)" : "(column) * p.column_step"}`);
  const [first, second] = rotation.interleaved ? ["2 * pair", "2 * pair + 1"] : ["pair", "pair + PAIRS"];
  const body = `
    ${index} first_pair = id % (PAIRS / OWN), rest = id / (PAIRS / OWN);
    ${index} group = rest % p.groups, row = rest / p.groups % p.rows, batch = rest / p.groups / p.rows;
    float position = float(${positions ? "positions[batch * p.position_step + row]" : "row"}) + p.offset;
    float cosines[OWN], sines[OWN];
    for (${index} i = 0; i < OWN; i++) {
      float angle = position * frequencies[first_pair + i];
      cosines[i] = precise::cos(angle) * p.scale;
      sines[i] = precise::sin(angle) * p.sine_scale;
    }
    for (${index} head = group * p.own_heads; head < min((group + 1) * p.own_heads, p.heads); head++) {
      ${index} from = p.start + batch * p.batch_step + head * p.head_step + row * p.row_step;
      ${index} to = ((batch * p.heads + head) * p.rows + row) * DEPTH;
      float firsts[OWN], seconds[OWN];
      for (${index} i = 0; i < OWN; i++) {
        ${index} pair = first_pair + i;
        firsts[i] = float(x[from + AT(${first})]);
        seconds[i] = float(x[from + AT(${second})]);
      }
      for (${index} i = 0; i < OWN; i++) {
        ${index} pair = first_pair + i;
        out[to + ${first}] = Element(firsts[i] * cosines[i] - seconds[i] * sines[i]);
        out[to + ${second}] = Element(seconds[i] * cosines[i] + firsts[i] * sines[i]);
      }
      for (${index} column = 2 * PAIRS + first_pair; column < DEPTH; column += PAIRS / OWN) {
        out[to + column] = x[from + AT(column)];
      }
    }`;
  shader.runThreads(body, (batch * rows * groups * pairs) / ownPairs, heads * depth);
  return result;
}

/**
 * Of floats [batch, heads, rows, features], float32 frequencies [pairs], and perhaps positions [batch or 1, rows].
 * Features past the pairs stay as they are. Only the first input has a gradient.
 */
export const rotate: Primitive<Rotation> = definePrimitive<Rotation>({
  name: "rope",
  shape: ([{ dtype, shape }]) => [{ dtype, shape }],
  gradient: ([gradient], { inputs: [, ...others], params }) =>
    rotate([gradient!, ...others], { ...params, isInverse: !params.isInverse }),
  implementations: [(inputs, rotation) => [byShader(inputs, rotation)]],
});

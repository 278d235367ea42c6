// Seeded kernels that mix barriers, SIMD functions, branches, loops and jumps, and have no races.
import { generator } from "./tensors.js";

export const MOST_THREADS = 128;
export const WORDS_PER_THREAD = 2;

const BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);";
const HELPERS = `
struct Pair { uint first, second; void swap() { uint kept = first; first = second; second = kept; } };
void bump(thread uint& value, uint by) { value += by; }
uint mixed(uint a, uint b) { return a * 31 + (b >> 1); }
template <typename T> T lanes(T value, uint skips) { if (skips % 3 == 0) return value; return simd_sum(value); }
void gather(thread uint& value, uint rounds) { while (rounds-- % 4) { value += lanes(value, rounds); if (value % 5 == 0) return; } }`;

export function randomKernel(seed, { hasCalls = false } = {}) {
  const random = generator(seed * 7919 + 13);
  const below = (count) => Math.floor(random() * count);
  const pick = (list) => list[below(list.length)];
  const oneOf = (makers) => pick(makers.filter(Boolean))();
  let names = 0;

  // A scope knows its values and its variables, each as uniform or not, and whether all threads pass through it together.
  function value(scope, uniform, depth = 2) {
    const part = () => value(scope, uniform, depth - 1);
    const name = () => pick(scope.values.filter((each) => each.uniform || !uniform)).text;
    if (depth === 0) return oneOf([name, name, name, () => `${below(9)}u`]);
    return oneOf([
      name,
      () => `(${part()} ${pick(["+", "+", "-", "*", "^", "&"])} ${part()})`,
      () => `(${part()} % ${2 + below(7)})`,
      () => `${pick(["min", "mixed"])}(${part()}, ${part()})`,
      () => `data[${part()} % 64]`,
      () => `(${part()} < ${part()} ? ${part()} : ${part()})`,
      !uniform && (() => `data[${pick(["at.x", "t", "local.x"])} + ${part()} % 5]`),
    ]);
  }

  function anyValue(scope) {
    const operand = value(scope, false, 1);
    const lanes = oneOf([
      () => `simd_${pick(["sum", "max", "xor", "prefix_inclusive_sum", "broadcast_first"])}(${operand})`,
      () => `uint(simd_any(${operand} % 7 == 0))`,
      () => `quad_sum(simd_min(${operand}) + t)`,
      hasCalls && (() => `lanes(${operand}, ${value(scope, false, 1)})`),
      hasCalls && (() => `(${condition(scope, false)} ? lanes(t, ${operand}) : 1u)`),
    ]);
    return below(3) === 0 ? lanes : value(scope, false);
  }

  const condition = (scope, uniform) =>
    oneOf([
      () => `${value(scope, uniform, 1)} % ${2 + below(3)} ${pick(["==", "!="])} 0`,
      !uniform && (() => `${pick(["t", "local.x", "t % 32"])} ${pick(["<", ">="])} ${value(scope, true, 1)} % 50`),
    ]);

  function declaration(scope) {
    const [name, uniform] = [`v${names++}`, below(3) === 0];
    const first = uniform ? value(scope, true) : anyValue(scope);
    const [text, ...places] = oneOf([
      () => [`${pick(["uint", "auto"])} ${name} = ${first};`, name],
      () => [`uint ${name}(${first}), ${name}b = ${name} + 1;`, name, `${name}b`],
      () => [`uint2 ${name} = uint2(${first}, 3);`, `${name}.x`, `${name}.y`],
      () => [`uint ${name}[2] = {${first}, 1};`, `${name}[0]`, `${name}[n % 2]`],
      () => [`Pair ${name} = {${first}, 2}; ${name}.swap();`, `${name}.first`, `${name}.second`],
      () => [`uint ${name}t = ${first}; thread uint* ${name} = &${name}t;`, `(*${name})`, `${name}t`],
      !uniform && (() => [`uint ${name} = ${pick(["at.x", "t"])} + ${value(scope, true, 1)} % 9;`]),
    ]);
    if (places.length === 0) scope.values.push({ text: name }, { text: `data[${name} + 1]` });
    for (const place of places) {
      scope.values.push({ text: place, uniform });
      scope.variables.push({ text: place, uniform, level: scope.level });
    }
    return text;
  }

  function assignment(scope) {
    // A uniform variable must change in all the threads that can see it, or in none.
    const { text, uniform } = pick(scope.variables.filter((each) => !each.uniform || each.level === scope.level));
    const operand = uniform ? value(scope, true) : anyValue(scope);
    return oneOf([
      () => `${text} ${pick(["=", "+=", "^="])} ${operand};`,
      () => `${text}++;`,
      !text.includes(".x") && !text.includes(".y") && (() => `bump(${text}, ${operand});`),
    ]);
  }

  const inner = (scope, together, changes = {}) => ({
    ...scope,
    values: [...scope.values],
    variables: [...scope.variables],
    together: scope.together && together,
    level: together ? scope.level : scope.level + 1,
    depth: scope.depth - 1,
    ...changes,
  });

  function branch(scope) {
    const uniform = below(2) === 0;
    const arm = () => block(inner(scope, uniform));
    return `if (${condition(scope, uniform)}) ${arm()}${below(2) === 0 ? ` else ${arm()}` : ""}`;
  }

  function loop(scope) {
    const [counter, uniform, jumpsApart] = [`k${names++}`, below(3) > 0, below(3) === 0];
    const body = inner(scope, uniform && !jumpsApart, { jumpsApart, inLoop: true });
    body.loopLevel = body.level;
    const limit = `${counter}n`;
    const setup = `const uint ${limit} = ${value(scope, uniform, 1)} % 4;`;
    body.values.push({ text: counter, uniform: true });
    return oneOf([
      () => `${setup} for (uint ${counter} = 0; ${counter} < ${limit}; ${counter}++) ${block(body)}`,
      () => `for (uint ${counter} = 0; ${counter} < 3; ++${counter}) ${block(body)}`,
      () => `{ ${setup} uint ${counter} = 0; while (${counter}++ < ${limit}) ${block(body)} }`,
      () => `{ ${setup} uint ${counter} = 0; do ${block(body)} while (++${counter} < ${limit}); }`,
    ]);
  }

  function jump(scope) {
    const mayLeaveLoop = scope.inLoop && (scope.jumpsApart || scope.level === scope.loopLevel);
    if (mayLeaveLoop && below(4) > 0)
      return `if (${condition(scope, !scope.jumpsApart)}) ${pick(["break", "continue"])};`;
    return `if (${condition(scope, below(4) === 0)} && ${value(scope, false, 1)} % 3 == 0) { mine[1] = result; return; }`;
  }

  // Threads may return from the lambda apart, so it has no barrier.
  function call(scope) {
    const name = `f${names++}`;
    const body = block(inner(scope, false, { inLoop: false }));
    return `auto ${name} = [&] ${body}; ${name}(); gather(result, ${value(scope, below(2) === 0, 1)}); ${name}();`;
  }

  // What a thread that has returned left in the row is still there, and the same on every path.
  const exchange = (scope) =>
    `row[t] = ${anyValue(scope)}; ${BARRIER} result += row[(t + ${value(scope, false, 1)} % 64) % count]; ${BARRIER}`;

  function block(scope, length = 1 + below(3)) {
    const statements = Array.from({ length }, () =>
      oneOf([
        () => declaration(scope),
        () => assignment(scope),
        () => `result = mixed(result, ${anyValue(scope)});`,
        () => jump(scope),
        scope.depth > 0 && (() => branch(scope)),
        scope.depth > 0 && (() => loop(scope)),
        scope.together && (() => exchange(scope)),
        hasCalls && scope.depth > 1 && (() => call(scope)),
      ]),
    );
    const seen = scope.values.slice(-2).map(({ text }) => `result = mixed(result, ${text});`);
    return `{\n${[...statements, ...seen].join("\n")}\n}`;
  }

  const uniforms = ["n", "group.x", "count"].map((text) => ({ text, uniform: true }));
  const values = [...uniforms, ...["t", "at.x", "at.y", "local.x", "result"].map((text) => ({ text }))];
  const body = block({ values, variables: [{ text: "result" }], together: true, level: 0, depth: 3 }, 7);
  return (first = "") => `${HELPERS}
kernel void generated(device uint* out, device const uint* data, constant uint& n, uint2 at [[thread_position_in_grid]],
    uint2 local [[thread_position_in_threadgroup]], uint t [[thread_index_in_threadgroup]], uint2 all [[threads_per_grid]],
    uint2 group [[threadgroup_position_in_grid]], uint2 size [[threads_per_threadgroup]]) {
  ${first}
  threadgroup uint row[${MOST_THREADS}];
  const uint count = size.x * size.y;
  out += (at.y * all.x + at.x) * ${WORDS_PER_THREAD};
  device uint* mine = out;
  uint result = 1;
  row[t] = 0;
  ${BARRIER}
  ${body}
  mine[0] = result;
}`;
}

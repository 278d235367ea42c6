// Calls every public function, method and constructor that reflection can reach, and lists what each lets pass.
import { parseSync } from "@swc/core";
import { originalOf } from "#kernel/base/strict.js";

const UNKNOWN = "noSuchOption";
const OPTIONS = /options$|^(range|grid|extras|definition)$/i;
/** The language calls these with arguments of its own. */
const PROTOCOLS = ["constructor", "toJSON"];

const isPlain = (value) => value?.constructor === Object;
const isClass = (code) => String(code).startsWith("class");

/** By a real parser, so as to owe nothing to the code under test. A destructured parameter counts as options. */
function parameterNames(code) {
  const parse = (text) => parseSync(text.replace(/#(?=\w)/g, "_")).body[0].expression.expression;
  // A tokenizer is a function that prints as a summary.
  const source = Function.prototype.toString.call(originalOf(code));
  const node = /^(async )?(?!async|function|class\b)\w+\(/.test(source)
    ? parse(`({${source}})`).properties[0]
    : parse(`(${source})`);
  const { params } = isClass(code) ? (node.body.find(({ type }) => type === "Constructor") ?? {}) : node;
  if (!params) return node.superClass ? parameterNames(Object.getPrototypeOf(code)) : [];
  return params.map((parameter) => {
    const pattern = parameter.pat ?? parameter;
    return pattern.type === "RestElement" ? "..." : ((pattern.left ?? pattern).value ?? "options");
  });
}

async function outcomeOf(call) {
  let value;
  try {
    value = call();
    return { isAsync: value instanceof Promise, value: await value };
  } catch (error) {
    return { isAsync: value instanceof Promise, error };
  }
}

/**
 * `samples.byName` gives a call's arguments, and `samples.byParameter` those of any other, by its parameters' names.
 * The first may be a function of the receiver, or have a `receiver` of its own, whose own method is called if
 * it `isOverridden`. `samples.notOurs` are left alone.
 */
export async function walk(roots, classes, { byName, byParameter, notOurs = [] }) {
  const [faults, called, seen] = [[], [], new Set()];
  const entryOf = (prototype) => classes.get(prototype) ?? classes.get(prototype?.constructor.name);
  const reached = new Set();

  async function check(name, code, receiver) {
    called.push(name);
    if (byName[name]?.isOverridden) code = byName[name].receiver[name.split(".").at(-1)];
    const parameters = parameterNames(code);
    const attempt = (args) =>
      outcomeOf(() => (isClass(code) ? new code(...args) : code.apply(sample.receiver ?? receiver, args)));
    const given = byName[name] ?? parameters.map((parameter) => byParameter[parameter]);
    const sample = typeof given === "function" ? given(receiver) : given;
    const filled = Array.from({ length: Math.max(parameters.length, sample.length) }, (_, at) => sample[at]);
    const isOpen = parameters.includes("...");

    const refusals = [];
    const wording = isOpen
      ? /./
      : new RegExp(
          `${name.endsWith("()") ? "" : name.split(".").at(-1)}\\(.*\\) takes .* was given ${filled.length + 1}`,
        );
    refusals.push(["a surplus argument", wording, await attempt([...(isOpen ? sample : filled), 7])]);
    for (const [at, value] of filled.entries()) {
      if (!OPTIONS.test(parameters[at] ?? "") && !(isPlain(value) && Object.keys(value).length === 0)) continue;
      const outcome = await attempt(filled.with(at, { ...value, [UNKNOWN]: 1 }));
      refusals.push([`an unknown key in argument ${at + 1}`, new RegExp(UNKNOWN), outcome]);
    }
    const { value, error, isAsync } = await attempt(isOpen ? sample : [...filled, undefined]);
    if (error) faults.push(`${name}(${parameters.join(", ")}) needs a sample: ${error.message}`);
    for (const [what, wording, outcome] of refusals) {
      if (!wording.test(outcome.error?.message ?? "")) faults.push(`${name} does not refuse ${what}`);
      else if (isAsync && !outcome.isAsync) faults.push(`${name} gives a promise, but throws at ${what}`);
    }
    return value;
  }

  async function visitMembers(holder, { name, members }, receiver) {
    // Whatever ends an object's life comes last.
    const isEnd = (key) => Number(/^(dispose|close)$/.test(key));
    for (const key of [...new Set(members)].sort((a, b) => isEnd(a) - isEnd(b))) {
      if (PROTOCOLS.includes(key)) continue;
      const { value } = await outcomeOf(() =>
        Object.hasOwn(holder, key) ? Reflect.get(holder, key, receiver) : receiver[key],
      );
      await visit(`${name}.${key}`, value, receiver);
    }
  }

  async function visit(name, value, receiver) {
    if (Object(value) !== value || seen.has(value) || notOurs.includes(name)) return;
    seen.add(value);
    if (typeof value === "function") {
      const entry = isClass(value) && entryOf(value.prototype);
      const isCallable = !entry || entry.members.includes("constructor") || !/^\s*constructor\(/m.test(String(value));
      if (entry) await visitMembers(value, { name: entry.name, members: entry.statics }, value);
      if (isCallable) await visit(`${name}()`, await check(name, value, receiver));
    }
    if (Array.isArray(value)) await visit(`${name}[0]`, value[0]);
    else if (isPlain(value) || typeof value === "function")
      await visitMembers(value, { name, members: Object.keys(value) }, value);
    for (let link = Object.getPrototypeOf(value); link; link = Object.getPrototypeOf(link)) {
      if (!entryOf(link)) continue;
      if (reached.has(entryOf(link))) break;
      reached.add(entryOf(link));
      await visitMembers(link, entryOf(link), value);
    }
  }

  for (const [name, value] of Object.entries(roots)) await visit(name, value);
  for (const name of Object.keys(byName))
    if (!called.includes(name)) faults.push(`${name} has a sample, but was not met`);
  for (const entry of classes.values()) if (!reached.has(entry)) faults.push(`No sample gives a ${entry.name}`);
  return { faults, called };
}

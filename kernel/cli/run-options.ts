import { statSync } from "node:fs";
import type { Parameter } from "../notebook/parameters.js";
import { parseSeed } from "../base/provenance/seeds.js";

export interface Options {
  input: string;
  output?: string;
  cwd?: string;
  parameters: Parameter[];
  check: boolean;
  seed?: string;
  timeoutSeconds?: number;
  tolerance?: number;
}

/** A timer holds no more than 2^31 milliseconds. */
const MOST_SECONDS = 2_000_000;

function numberIn(option: string, text: string, isValid: (value: number) => boolean, rule: string): number {
  if (text.trim() !== "" && isValid(Number(text))) return Number(text);
  throw new Error(`${option} must be ${rule}, but is ${JSON.stringify(text)}.`);
}

/** By hand, because Node's parser has no option with two values, and takes a negative number for an option. */
export function parseOptions(args: readonly string[]): Options {
  const rest = [...args];
  const inputs: string[] = [];
  const options: Omit<Options, "input"> = { parameters: [], check: false };
  while (rest.length > 0) {
    const word = rest.shift()!;
    const [, option = word, attached] = /^(--[a-z]+)=(.*)$/s.exec(word) ?? [];
    if (attached !== undefined) rest.unshift(attached);
    const take = (what: string): string => {
      if (rest.length === 0) throw new Error(`${option} needs ${what}.`);
      return rest.shift()!;
    };
    if (option === "-p" || option === "-r") {
      const [name, text] = [take("a name and a value"), take("a name and a value")];
      options.parameters.push({ name, text, isRaw: option === "-r" });
    } else if (option === "-o" || option === "--output") {
      options.output = take("a file name");
      if (/^(-|$)/.test(options.output)) throw new Error(`${option} needs a file name, not "${options.output}".`);
    } else if (option === "--cwd") {
      options.cwd = take("a folder");
      if (!statSync(options.cwd, { throwIfNoEntry: false })?.isDirectory())
        throw new Error(`--cwd needs a folder, and there is none at ${options.cwd}.`);
    } else if (word === "--check") {
      options.check = true;
    } else if (option === "--seed") {
      options.seed = String(parseSeed(option, take("an integer")));
    } else if (option === "--timeout") {
      const rule = `a number of seconds above 0 and up to ${MOST_SECONDS}`;
      options.timeoutSeconds = numberIn(option, take(rule), (value) => value > 0 && value <= MOST_SECONDS, rule);
    } else if (option === "--tolerance") {
      const rule = "a number from 0 to 1";
      options.tolerance = numberIn(option, take(rule), (value) => value >= 0 && value <= 1, rule);
    } else if (word.startsWith("-")) {
      throw new Error(`run has no option ${word}. See metalbook run --help.`);
    } else {
      inputs.push(word);
    }
  }
  if (inputs.length !== 1) {
    throw new Error(
      `run takes one notebook, but got ${inputs.length}.${inputs.length > 1 ? " Name the output with -o." : ""}`,
    );
  }
  if (options.tolerance !== undefined && !options.check) throw new Error("--tolerance is for --check.");
  return { ...options, input: inputs[0] };
}

// Puts each problem in words, with the advice that fits it.
import { isMeantToBeShared } from "../../msl/checks/tiles.js";
import { locate } from "../../msl/shader-error.js";
import type { Program } from "../../msl/syntax/program.js";
import type { Finding, ThreadSite } from "./check.js";
import { type Advice, type Situation, boundsAdvice, guardAdvice, overlapAdvice } from "./index-advice.js";
import { fitPattern, signed } from "./index-pattern.js";
import type { MemoryTouch, Problem, Touch } from "./observations.js";
import { type MemoryFlag, type Observed, positionOf } from "./observed.js";
import {
  arrayAt,
  branchInBareLoop,
  functionEndingAt,
  inclusiveLoopRound,
  loopWithBarrierBetween,
} from "./source-hints.js";

interface Words extends Advice {
  readonly kind: Finding["kind"];
  readonly message: string;
  /** The array or the variable. */
  readonly name?: string;
}

export interface Explanation extends Words {
  readonly problem: Problem;
  readonly site: ThreadSite;
  readonly other: ThreadSite | undefined;
}

const barrierWith = (flag: MemoryFlag): string => `threadgroup_barrier(mem_flags::${flag})`;
const verbs = { read: "reads", write: "writes", atomic: "uses an atomic on" };
const verbOf = ({ kind, isStore }: MemoryTouch): string => (isStore ? "stores to" : verbs[kind]);
const tuple = (parts: readonly number[]): string => (parts.length > 1 ? `(${parts.join(", ")})` : String(parts[0]));
const elements = (length: number): string => `${length} ${length === 1 ? "element" : "elements"}`;

function siteOf({ grid }: Observed, { thread, token }: Touch): ThreadSite {
  const location = token && locate(token);
  const axes = grid.threads[2] > 1 ? 3 : grid.threads[1] > 1 ? 2 : 1;
  return { line: location?.line ?? 0, thread: positionOf(thread, grid.threads).slice(0, axes), location };
}

/** A line in another file is named with it. */
export const lineSeenFrom = (file: string | undefined, { line, location }: Omit<ThreadSite, "thread">): string =>
  location && location.file !== file ? `line ${line} of ${location.file}` : `line ${line}`;

class Explainer {
  readonly site: ThreadSite;
  readonly other: ThreadSite | undefined;
  private readonly program: Program;
  private readonly hasBarrier: boolean;
  /** As a sentence begins. */
  private readonly thread: string;

  constructor(
    private readonly observed: Observed,
    private readonly problem: Problem,
  ) {
    this.site = siteOf(observed, problem.touch);
    this.other = problem.other && siteOf(observed, problem.other);
    this.program = observed.source.library.shader.program;
    this.hasBarrier = observed.source.kernel.uses.has("threadgroup_barrier");
    this.thread = `Thread ${tuple(this.site.thread)}`;
  }

  /** Undefined for memory that is not the user's. */
  words(): Words | undefined {
    const { kind, memory, offset } = this.problem;
    if (kind === "divergent-barrier") return this.divergentBarrier();
    if (kind === "subscript" || kind === "local-out-of-bounds") return this.ownArray();
    if (kind === "unset-local") return this.unsetLocal();
    if (kind === "inactive-lane") return this.inactiveLane();
    if (kind === "division-by-zero") return this.divisionByZero();
    if (kind === "missing-return") return this.missingReturn();
    const place = this.observed.place(memory, offset);
    if (!place) return undefined;
    const { name, length } = this.observed.named[place.memory];
    const flag = this.observed.flags[place.memory];
    if (kind === "texel-outside") return this.texelOutside(name);
    if (kind === "misaligned") return this.misaligned(name, place.byteOffset);
    const action = `${this.thread} ${verbOf(this.problem.touch)} ${name}[${place.index}]`;
    if (kind === "out-of-bounds") {
      const [a, b] = [this.problem.least, this.problem.most].map((each) => this.indexIn(place.memory, each));
      const advice = boundsAdvice(this.situation(place.memory, this.problem.touch), Math.min(a, b), Math.max(a, b));
      return { kind, name, message: `${action}, but "${name}" has ${elements(length)}.`, ...advice };
    }
    if (kind !== "uninitialized") return { kind: "race", name, ...this.race(action, place.memory, flag) };
    const fix = `Threadgroup memory starts with anything in it. Write every element that will be read, then call ${barrierWith(flag)}.`;
    return {
      kind,
      name,
      cause: `unwritten ${name}`,
      message: `${action}, which no thread of its threadgroup has written.`,
      fix,
    };
  }

  private indexIn(memory: number, byteOffset: number): number {
    const { named, starts } = this.observed;
    return signed(Math.floor((byteOffset - starts[memory]) / named[memory].elementSize));
  }

  private situation(memory: number, { pattern, token }: MemoryTouch): Situation {
    const { grid, named, flags } = this.observed;
    const isIndexed = pattern && flags[memory] !== "mem_texture";
    return {
      ...named[memory],
      grid,
      pattern: isIndexed ? fitPattern(pattern, grid, (offset) => this.indexIn(memory, offset)) : undefined,
      hasBarrier: this.hasBarrier,
      inclusiveLoop: inclusiveLoopRound(this.program, token),
    };
  }

  private race(action: string, memory: number, flag: MemoryFlag): Omit<Words, "kind"> {
    const { kind, touch, barrier } = this.problem;
    const rival = this.problem.other!;
    const both = `${action}, and thread ${tuple(this.other!.thread)} ${verbOf(rival)} it on ${this.otherLine()}`;
    const isOneLine = this.otherLine() === `line ${this.site.line}`;
    const updates = this.observed.problems.some(
      (each) =>
        each.memory === this.problem.memory &&
        each.other &&
        each.touch.kind !== each.other.kind &&
        siteOf(this.observed, each.touch).line === this.site.line,
    );
    const store = [touch, rival].find((each) => each.kind === "write");
    const slip = store && isOneLine ? overlapAdvice(this.situation(memory, store), updates) : undefined;
    if (barrier && !slip) {
      const { line } = locate(barrier);
      return {
        cause: `flag ${line} ${flag}`,
        message: `${both}. The barrier between, on line ${line}, does not order ${flag.slice("mem_".length)} memory.`,
        fix: `Give the ${barrier.text} on line ${line} the flag mem_flags::${flag}. Several flags are joined with \`|\`.`,
      };
    }
    const isInGroup = kind === "race-in-group";
    const message = `${both} ${isInGroup ? "with no barrier between" : "from another threadgroup"}.`;
    if (slip) return { message, ...slip };
    const atomic = [touch, rival].find((each) => each.kind === "atomic" && !each.isStore);
    if (atomic && [touch, rival].some((each) => each.isStore || each.kind === "write" || each.kind === atomic.kind)) {
      const spansGroups =
        flag === "mem_device" && this.observed.grid.threads.some((n, d) => n > this.observed.grid.threadgroup[d]);
      const fix = spansGroups
        ? "Other threads may update it before it is cleared, and no barrier reaches across threadgroups. Clear it before the dispatch."
        : `Other threads may update it before it is cleared. Put ${barrierWith(flag)} between the store and the updates.`;
      return { message, fix, cause: `cleared ${memory}` };
    }
    if (!isInGroup)
      return {
        message,
        fix: "No barrier reaches across threadgroups. Give each its own elements, use an atomic, or split the work into two dispatches.",
      };
    if (touch.kind === "write" && rival.kind === "write" && isOneLine)
      return { message, fix: "Let only one thread write each element, or use an atomic." };
    const loop = loopWithBarrierBetween(this.program, touch.token, rival.token);
    if (loop !== undefined) {
      const fix = `The barrier between the two lines orders them within a round of the loop on line ${loop}, but a thread may start the next round while others finish this one. Put another ${barrierWith(flag)} at the end of the loop's body.`;
      return { message, fix };
    }
    const bare = isOneLine ? undefined : branchInBareLoop(this.program, touch.token, rival.token);
    if (bare) {
      const fix = `Nothing keeps the rounds of the loop on line ${bare.loop} apart. Put ${barrierWith(flag)} at the end of its body, outside the \`if\` on line ${bare.branch}, so that every thread reaches it.`;
      return { message, fix };
    }
    const fix = isOneLine
      ? `If threads update one element, use an atomic. If they read each other's, read into a variable, call ${barrierWith(flag)}, and then write.`
      : `Put ${barrierWith(flag)} between the two lines. In a loop, one may be needed at the end of each round too.`;
    return { message, fix };
  }

  private otherLine(): string {
    return lineSeenFrom(this.site.location?.file, this.other!);
  }

  private divergentBarrier(): Words {
    const { touch, other } = this.problem;
    const elsewhere = !other!.token
      ? "returns without reaching it"
      : other!.token === touch.token
        ? "comes to it by another branch, or in another round of a loop"
        : `waits at the one on ${this.otherLine()}`;
    return {
      kind: "divergent-barrier",
      message: `${this.thread} waits at this barrier, but thread ${tuple(this.other!.thread)} of its threadgroup ${elsewhere}.`,
      fix: "Every thread of a threadgroup must reach the same barrier. Move it out of the branch or loop, and guard the work with an `if` in place of an early return.",
    };
  }

  private texelOutside(name: string): Words {
    const { touch, details, high } = this.problem;
    const { grid } = this.observed;
    const axes = details[5] > 1 || details[2] !== 0 ? 3 : details[4] > 1 || details[1] !== 0 ? 2 : 1;
    const [texel, size] = [details.slice(0, axes), details.slice(3, 3 + axes)];
    const position = positionOf(touch.thread, grid.threads);
    const outside = texel.flatMap((at, d) => (at < 0 || at >= size[d] ? [d] : []));
    const message = `${this.thread} ${verbs[touch.kind]} pixel ${tuple(texel)} of "${name}", which is ${size.join(" × ")}${axes === 1 ? " wide" : ""}.`;
    const words = { kind: "out-of-bounds", name, message } as const;
    if (outside.every((d) => texel[d] === position[d])) {
      const limits = position.map((at, d) => (at === texel[d] && size[d] < grid.threads[d] ? size[d] : Infinity));
      const reached = high.map((at) => at + 1);
      return { ...words, ...guardAdvice({ grid, hasBarrier: this.hasBarrier }, limits, reached) };
    }
    if (texel[0] === position[1] && texel[1] === position[0] && grid.threads[1] > 1)
      return {
        ...words,
        cause: "swapped",
        fix: "x and y look swapped. A texture takes the column first, as in `uint2(x, y)`.",
      };
    const last = size.map((count) => count - 1);
    const fix =
      touch.kind === "read"
        ? `Pixels run from ${tuple(last.map(() => 0))} to ${tuple(last)}. Clamp a neighbour's coordinates while they are signed, or use \`sample\` with \`address::clamp_to_edge\`.`
        : `Pixels run from ${tuple(last.map(() => 0))} to ${tuple(last)}. Compare the coordinates with \`get_width()\` and \`get_height()\` before you write.`;
    return { ...words, cause: `edge ${name} ${touch.kind}`, fix };
  }

  private ownArray(): Words {
    const { kind, memory, offset, least, most, touch, details } = this.problem;
    const { program, hasBarrier } = this;
    const [length] = details;
    const declared = program.code.text(memory);
    const { text, name } = kind === "subscript" ? arrayAt(program, touch.token!) : { text: declared, name: declared };
    const inclusiveLoop = inclusiveLoopRound(program, touch.token);
    const { grid } = this.observed;
    const situation = {
      name: text,
      length,
      space: "thread",
      grid,
      pattern: undefined,
      hasBarrier,
      inclusiveLoop,
    } as const;
    const advice = boundsAdvice(situation, least, most);
    const isRow = text.endsWith("]") && !advice.cause;
    return {
      kind: "out-of-bounds",
      name,
      message: `${this.thread} ${verbs[touch.kind]} ${text}[${offset}], but "${text}" has ${elements(length)}.`,
      cause: advice.cause ?? `own ${name}`,
      fix: advice.fix + (isRow ? " The two subscripts may be swapped." : ""),
    };
  }

  private unsetLocal(): Words {
    const { memory, offset, details } = this.problem;
    const { code } = this.program;
    const [name, { line }] = [code.text(memory), locate(code.tokens[memory])];
    const [isArray, isStruct] = [details[0] > 1, details[1] === 0];
    const hasRows = code.text(memory + 1) === "[" && code.text(code.after(memory + 1)) === "[";
    const part = isArray && !hasRows ? `${name}[${offset}]` : `${isArray || isStruct ? "a part of " : ""}"${name}"`;
    const fix = isMeantToBeShared(this.program, memory)
      ? `Each thread has its own "${name}", and never sees what the others store in theirs. To share it, declare it \`threadgroup\` on line ${line}, with ${barrierWith("mem_threadgroup")} between the writes and the reads.`
      : `A variable starts with anything in it. Initialize "${name}" on line ${line}, as in \`${isArray || isStruct ? "= {}" : "= 0"}\`, or assign it on every path before this one.`;
    const message = `${this.thread} reads ${part}, to which it has given no value, and the result depends on it.`;
    return { kind: "uninitialized", name, cause: `unset ${memory}`, message, fix };
  }

  private inactiveLane(): Words {
    const { touch, details } = this.problem;
    const { threads, threadgroup } = this.observed.grid;
    const position = positionOf(touch.thread, threads);
    const sizes = threadgroup.map((size, d) => Math.min(size, threads[d] - (position[d] - (position[d] % size))));
    const index = position.reduceRight((sum, at, d) => sum * sizes[d] + (at % threadgroup[d]), 0);
    const lanes = sizes[0] * sizes[1] * sizes[2] - (index - (index % 32));
    const call = touch.token?.text ?? "a shuffle";
    const [lane, width] = details;
    const [why, fix] =
      lane >= width
        ? [`lanes run from 0 to ${width - 1}`, `To wrap round, take the lane's number modulo ${width}.`]
        : lane >= lanes
          ? [
              `its SIMD group has only ${lanes} lanes`,
              "Dispatch threadgroups that are a multiple of 32, or use the value only if its lane exists.",
            ]
          : [
              "that lane does not make the call",
              `Call ${call} in all lanes, outside the branch and before any return, and put the condition on the use of its result.`,
            ];
    const message = `${this.thread} takes a value from lane ${lane === 0xffff ? -1 : lane} with ${call}, but ${why}. The value is undefined, and the result depends on it.`;
    return { kind: "inactive-lane", cause: `lane ${fix}`, message, fix };
  }

  private misaligned(name: string, byteOffset: number): Words {
    const [alignment] = this.problem.details;
    return {
      kind: "misaligned",
      name,
      message: `${this.thread} ${verbs[this.problem.touch.kind]} a value at byte ${byteOffset} of "${name}", but its type must start at a multiple of ${alignment}.`,
      fix: `Keep the offset a multiple of ${alignment} bytes, use a packed type such as \`packed_float4\`, which needs only its element's alignment, or move the elements one at a time.`,
    };
  }

  private divisionByZero(): Words {
    const { token } = this.problem.touch;
    const { tokens } = this.program.code;
    const at = tokens.indexOf(token!);
    const isNamed = tokens[at + 1].kind === "identifier" && !/^([([.]|->|::)$/.test(tokens[at + 2].text);
    const divisor = isNamed ? `"${tokens[at + 1].text}"` : "the divisor";
    return {
      kind: "division-by-zero",
      cause: isNamed ? `zero ${divisor}` : undefined,
      message: `${this.thread} ${token!.text[0] === "%" ? "takes the remainder of an integer" : "divides an integer"} by zero, which gives an undefined value.`,
      fix: `Test that ${divisor} is not zero first, or check where it comes from.`,
    };
  }

  private missingReturn(): Words {
    const name = functionEndingAt(this.program, this.problem.touch.token!);
    return {
      kind: "missing-return",
      message: `${this.thread} reaches the end of ${name ? `"${name}"` : "this function"} without returning a value.`,
      fix: "Give every path a `return` with a value, also the one on which no condition holds.",
    };
  }
}

export function explain(observed: Observed, problem: Problem): Explanation | undefined {
  const explainer = new Explainer(observed, problem);
  const words = explainer.words();
  return words && { ...words, problem, site: explainer.site, other: explainer.other };
}

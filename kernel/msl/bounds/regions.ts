// The stretches of memory that a kernel may use, numbered as in native/metal_stdlib/runtime/bounds.h.
import type { ArgumentLayout } from "../argument-layout.js";
import { parameterSpans } from "../reflect/kernels.js";
import type { KernelSignature } from "../shader.js";
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import type { Origin } from "./origins.js";

const threadgroupArguments = 31;
const regionCount = 62;
const mayBeElsewhere = 1n << 62n;
const isStored = 1n << 63n;

const bit = (region: number): bigint => 1n << BigInt(region);

export class Regions {
  private readonly buffers: { readonly slot: number; readonly writes: boolean }[] = [];
  /** By the token that declares it. Undefined for an argument that is passed by value. */
  private readonly numbers = new Map<number, number | undefined>();
  private nextVariable = threadgroupArguments + 1;
  private used = 0n;

  constructor({ code }: Program, { definition, parameters }: KernelSignature, { placements }: ArgumentLayout) {
    parameterSpans(code, definition).forEach((span, position) => {
      const { name } = parseParameter(code, span)!.declarator;
      const { parameter, slot = -1 } = placements.find((each) => each.parameter === parameters[position]) ?? {};
      const isBuffer = parameter?.kind === "buffer" && slot >= 0 && this.buffers.length < threadgroupArguments;
      if (isBuffer) this.numbers.set(name, this.buffers.push({ slot, writes: parameter.writes }) - 1);
      else this.numbers.set(name, parameter?.kind === "threadgroup" ? threadgroupArguments : undefined);
    });
  }

  get areUsed(): boolean {
    return this.used !== 0n;
  }

  /** The mask of the regions in which an address with these origins may lie. */
  allow(origins: ReadonlySet<Origin>, isStore: boolean): string {
    const regions = [...origins].map((origin) => (typeof origin === "number" ? this.numberOf(origin) : undefined));
    const known = regions.filter((region) => region !== undefined);
    let mask = known.reduce((all, region) => all | bit(region), 0n);
    if (origins.has("unknown") || (known.length > 0 && known.length < regions.length)) {
      const buffers = this.buffers.flatMap(({ writes }, region) => (writes || !isStore ? region : []));
      mask = buffers.reduce((all, region) => all | bit(region), mayBeElsewhere | (isStore ? isStored : 0n));
    }
    this.used |= mask;
    return `0x${mask.toString(16)}ul`;
  }

  /** The region of a threadgroup variable if some check needs its bounds, with the token that names it in a report. */
  noteOf(variable: number): string {
    const region = this.numbers.get(variable);
    return `${region !== undefined && (this.used & bit(region)) !== 0n ? region : 0}, ${variable}`;
  }

  defines(): string[] {
    const slots = this.buffers.map(({ slot }) => `${slot},`).join(" ");
    return [`#define _MB_REGIONS 0x${this.used.toString(16)}ul`, `#define _MB_REGION_SLOTS ${slots}`];
  }

  private numberOf(declared: number): number | undefined {
    if (!this.numbers.has(declared) && this.nextVariable < regionCount) this.numbers.set(declared, this.nextVariable++);
    return this.numbers.get(declared);
  }
}

// Writes a plan as C++, in terms of native/metal_stdlib/runtime/cpu_phases.h.
import type { Span } from "../syntax/code.js";
import { hasSpecifier } from "../syntax/variables.js";
import type { Edits, Line } from "../translate/edits.js";
import type { Indices } from "./indices.js";
import { type Local, type Locals, initializerOf } from "./locals.js";
import type { Exchange, Item, Phase, Piece, Plan, PlanStep } from "./plan.js";
import { type Uniformity, Unsplittable, isThreadAttribute } from "./uniformity.js";

export interface Analysis {
  readonly locals: Locals;
  readonly uniformity: Uniformity;
  readonly recomputed: ReadonlySet<Local>;
  readonly plan: Plan;
}

function spansOf(item: Item): Span[] {
  if ("pieces" in item) return item.pieces.filter((piece) => typeof piece !== "string");
  return "deposits" in item ? [item.deposits] : [item.declares.specifiers, item.declares.declarator];
}

/** The variables that outlive a phase, and so have a copy for each thread. */
export function keptLocals(
  { locals, uniformity, recomputed, plan }: Analysis,
  isAuto: (local: Local) => boolean,
): Set<Local> {
  const kept = new Set<Local>();
  const homes = new Map<Local, Phase>();
  const phases = plan.steps.filter((step) => step.kind === "phase");
  const use = (span: Span, phase?: Phase): void => {
    for (const local of locals.mentionedIn(span)) if (homes.has(local) && homes.get(local) !== phase) kept.add(local);
  };
  for (const phase of phases) {
    for (const item of phase.items) if ("declares" in item) homes.set(item.declares, phase);
    for (const span of phase.items.flatMap(spansOf)) use(span, phase);
  }
  for (const step of plan.steps) if (step.kind === "exchange") use(step.exchange);
  for (const [local, home] of [...homes].reverse()) {
    const outlives = (phase: Phase): boolean =>
      phase.items.flatMap(spansOf).some(({ start }) => start < local.owner.end);
    if (local.exposed && phases.slice(phases.indexOf(home) + 1).some(outlives)) kept.add(local);
    if (kept.has(local) && isAuto(local)) use(initializerOf(local));
  }
  if ([...kept].some((local) => local.isAlias || !uniformity.isOuter(local) || recomputed.has(local)))
    throw new Unsplittable();
  return kept;
}

export class Writer {
  private readonly lines: Line[] = [];

  constructor(
    private readonly edits: Edits,
    private readonly analysis: Analysis,
    private readonly kept: ReadonlySet<Local>,
    private readonly indices: Indices | undefined,
  ) {}

  body(): Line[] {
    const { plan, locals, uniformity } = this.analysis;
    for (const [jump, label] of plan.parkingJumps) {
      const isReturn = this.edits.code.text(jump.start) === "return";
      if (!isReturn) this.edits.replace(jump.start, "return");
      this.edits.wrap(jump, `{ _mb_mask.park_unless(_mb_lane, false, ${label});`, "}");
    }
    for (const local of locals.all.filter((each) => !uniformity.isOuter(each) && this.indices?.isCounter(each))) {
      const { specifiers, declarator } = local;
      const [companion, type] = [this.indices!.companionOf(this.edits, local), this.edits.text(specifiers)];
      if (!local.isConst) this.edits.replace(declarator.name, `const ${local.name}`);
      // Each declarator becomes a statement, since the next may need this one's companion, and may not be const.
      const isLast = this.edits.code.text(declarator.end) === ";";
      if (declarator.start > specifiers.end && !this.indices!.isCounter(locals.all[local.id - 1]))
        this.edits.replace(declarator.start - 1, `; ${type}`);
      this.edits.replace(declarator.end, `; ${companion} ${isLast ? "" : type}`);
    }
    const masks = plan.steps.some((step) => step.kind === "phase" && (step.masked || step.parks));
    this.write("{ const _mb::Thread& _mb_group = *_mb_guard.thread;");
    for (const { id, name } of locals.all.filter((local) => !local.statement && !uniformity.isUniformLocal(local))) {
      this.write(`using _mb_Type${id} = decltype(${name}); const auto _mb_given${id} = ${name};`);
    }
    if (masks) this.write("_mb::Labels _mb_labels; _mb::Mask _mb_mask(_mb_group, _mb_labels);");
    for (const step of plan.steps) this.step(step);
    this.write("}");
    return this.lines;
  }

  private write(...pieces: readonly Piece[]): void {
    for (const piece of pieces) {
      if (typeof piece === "string") this.lines.push({ text: piece, token: undefined });
      else for (const line of this.edits.render(piece)) this.lines.push(line);
    }
  }

  private step(step: PlanStep): void {
    if (step.kind === "group") this.write(...step.pieces);
    else if (step.kind === "phase") this.phase(step);
    else if (step.kind === "storage") this.storage(step.local);
    else this.exchange(step.exchange);
  }

  private phase({ items, masked, inLoop, parks }: Phase): void {
    const declared = items.flatMap((item) => ("declares" in item ? [item.declares] : []));
    this.write(masked ? `_mb_mask.each<${inLoop}>(` : "_mb::each(_mb_group,");
    this.enter(items.flatMap(spansOf), declared, "-> void");
    for (const item of items) {
      if ("pieces" in item) this.write(...item.pieces);
      else if ("declares" in item) this.declare(item.declares);
      else this.deposit(item.deposits);
    }
    this.write("});", parks ? "_mb_mask.recount();" : "");
  }

  /** Opens a function of one thread, with the variables that the spans need. */
  private enter(spans: readonly Span[], declared: readonly Local[], result = ""): void {
    const { locals, uniformity, recomputed } = this.analysis;
    const needed = new Set(spans.flatMap((span) => locals.mentionedIn(span)));
    for (const local of needed) {
      if (recomputed.has(local)) for (const input of locals.mentionedIn(initializerOf(local))) needed.add(input);
    }
    const inputs = [...needed].filter((local) => !declared.includes(local)).sort((a, b) => a.id - b.id);
    // A copy is const here. If a thread changes it in a way that we did not see, the build fails and the plain one is used.
    const copies = inputs.filter((local) => uniformity.isUniformLocal(local) && !local.isAlias && !local.isConst);
    this.write(`[${["&", ...copies.map(({ name }) => name)]}](const _mb::Lane& _mb_lane) ${result} {`);
    for (const local of inputs) {
      if (this.kept.has(local)) this.write(`auto& ${local.name} = _mb_kept${local.id}[_mb_lane];`);
      else if (recomputed.has(local)) this.define(local, true);
    }
  }

  /** A parameter's first value in this thread. */
  private argument(local: Local): string {
    return isThreadAttribute(local)
      ? `_mb_lane.thread.${local.attribute}().template as<_mb_Type${local.id}>()`
      : `_mb_given${local.id}`;
  }

  private define(local: Local, frozen: boolean): void {
    const { specifiers, declarator, name } = local;
    if (!local.statement) this.write(`${frozen ? "const" : ""} auto ${name} = ${this.argument(local)};`);
    else if (!frozen || local.isConst) this.write(specifiers, declarator, ";");
    else
      this.write(
        specifiers,
        { ...declarator, end: declarator.name },
        "const",
        { ...declarator, start: declarator.name },
        ";",
      );
    this.write(this.indices?.companionOf(this.edits, local) ?? "");
  }

  private declare(local: Local): void {
    if (!this.kept.has(local)) return this.define(local, this.indices?.isCounter(local) ?? false);
    const { code } = this.edits;
    const { start, end } = initializerOf(local);
    const value = { start: start + Number(code.text(start) === "="), end };
    const isBracketed = value.start === start || code.text(value.start) === "{";
    this.write(`new (_mb_kept${local.id}.place(_mb_lane)) typename decltype(_mb_kept${local.id})::Type`);
    if (!local.statement) this.write(`(${this.argument(local)})`);
    else this.write(...(isBracketed ? [value] : ["(", value, ")"]));
    this.write(`; auto& ${local.name} = _mb_kept${local.id}[_mb_lane];`);
  }

  private storage(local: Local): void {
    if (!this.kept.has(local)) return;
    const { id, name, specifiers, declarator } = local;
    if (local.statement && hasSpecifier(this.edits.code, local, "auto")) {
      this.write(`const auto _mb_probe${id} =`);
      this.enter([declarator], [local]);
      this.write(specifiers, declarator, `; return _mb::TypeOf<decltype(${name})>(); };`);
      this.write(`using _mb_Type${id} = typename decltype(_mb_probe${id}(_mb::some<_mb::Lane>()))::Type;`);
    } else if (local.statement) {
      const [before, after] = [
        { ...declarator, end: declarator.name },
        { start: declarator.name + 1, end: declarator.initializer },
      ];
      this.write("typedef", specifiers, before, `_mb_Type${id}`, after, ";");
    }
    this.write(`_mb::Kept<_mb_Type${id}> _mb_kept${id};`);
  }

  /** The call with a last argument that says what to do with its operands. */
  private call({ start, end, open }: Exchange, where: string): void {
    this.write({ start, end: end - 1 }, `${open + 2 < end ? "," : ""} ${where});`);
  }

  private exchange(exchange: Exchange): void {
    this.write(`const auto _mb_call${exchange.start} =`);
    this.enter([exchange], []);
    this.write("return");
    this.call(exchange, "_mb::Probe()");
    this.write(
      `}; typename decltype(_mb_call${exchange.start}(_mb::some<_mb::Lane>()))::Type _mb_exchange${exchange.start};`,
    );
  }

  private deposit(exchange: Exchange): void {
    this.call(exchange, `_mb_exchange${exchange.start}.deposit(_mb_lane)`);
    this.edits.collapse(exchange, `_mb_exchange${exchange.start}.result(_mb_lane)`);
  }
}

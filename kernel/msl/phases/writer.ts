// Writes a plan as C++, in terms of native/metal_stdlib/runtime/cpu_phases.h.
import type { Span } from "../syntax/code.js";
import { hasSpecifier } from "../syntax/variables.js";
import type { Edits, Line } from "../translate/edits.js";
import { type Indices, firstOf } from "./indices.js";
import { type Local, type Locals, initializerOf } from "./locals.js";
import type { Matrices } from "./matrices.js";
import type { Exchange, Item, Phase, Piece, Plan, PlanStep } from "./plan.js";
import { type Uniformity, Unsplittable, contains, isThreadAttribute } from "./uniformity.js";

export interface Analysis {
  readonly locals: Locals;
  readonly uniformity: Uniformity;
  readonly recomputed: ReadonlySet<Local>;
  readonly matrices: Matrices;
  readonly plan: Plan;
}

// A loop takes GCC some 30 ms to vectorize, and longer as the function grows. Past this many, the outermost phases are plain calls.
const mostVectorized = 40;
// Those under a mask take several times as long, so in a user's kernel fewer of them are enough.
const mostMasked = 14;

function spansOf(item: Item): Span[] {
  if ("pieces" in item) return item.pieces.filter((piece) => typeof piece !== "string");
  return "deposits" in item ? [item.deposits] : [item.declares.specifiers, item.declares.declarator];
}

/** The variables that outlive a phase, and so have a copy for each thread. */
export function keptLocals({ locals, uniformity, recomputed, matrices, plan }: Analysis): Set<Local> {
  const kept = new Set<Local>(matrices.locals);
  const homes = new Map<Local, Phase>();
  const phases = plan.steps.filter((step) => step.kind === "phase");
  for (const phase of phases) {
    const spans = phase.items.flatMap(spansOf);
    for (const item of phase.items) if ("declares" in item) homes.set(item.declares, phase);
    for (const local of spans.flatMap((span) => locals.mentionedIn(span)))
      if (homes.has(local) && homes.get(local) !== phase) kept.add(local);
  }
  // For each phase, where the first code stands that any later one has.
  const followers = new Map<Phase, number>();
  let first = Infinity;
  for (const phase of phases.toReversed()) {
    followers.set(phase, first);
    for (const { start } of phase.items.flatMap(spansOf)) first = Math.min(first, start);
  }
  for (const [local, home] of homes) if (local.exposed && followers.get(home)! < local.owner.end) kept.add(local);
  if ([...kept].some((local) => local.isAlias || !uniformity.isOuter(local) || recomputed.has(local)))
    throw new Unsplittable();
  return kept;
}

export class Writer {
  private readonly lines: Line[] = [];
  /** The variables whose types have names. */
  private readonly typed: Set<Local>;
  private readonly called: ReadonlySet<Phase>;

  constructor(
    private readonly edits: Edits,
    private readonly analysis: Analysis,
    private readonly kept: ReadonlySet<Local>,
    private readonly indices: Indices | undefined,
  ) {
    const { plan, locals } = analysis;
    const probed = plan.steps.flatMap((step) =>
      step.kind === "alias" ? step.type : step.kind === "exchange" ? step.exchange : [],
    );
    this.typed = new Set([...kept, ...probed.flatMap((span) => locals.mentionedIn(span))]);
    for (const local of this.typed) {
      if (hasSpecifier(edits.code, local, "auto"))
        for (const input of locals.mentionedIn(initializerOf(local))) this.typed.add(input);
    }
    const phases = plan.steps.filter((step) => step.kind === "phase").sort((a, b) => b.depth - a.depth);
    // Among equals, none is more likely to matter than another.
    const isBranchy = indices && phases.filter(({ depth, masked }) => masked && depth === 0).length > mostMasked;
    const least = phases[mostVectorized]?.depth ?? (isBranchy ? 0 : -1);
    this.called = new Set(
      phases.filter(({ depth }, rank) => depth <= least && (rank >= mostVectorized || depth === 0)),
    );
  }

  body(): Line[] {
    const { plan, locals, uniformity, matrices } = this.analysis;
    matrices.passLanes(this.edits);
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
    const isTemplate = this.edits.code.where(this.edits.code.all, (text) => text === "_mb_Unknown").length > 0;
    if (isTemplate) this.write("[&]<class _mb_Unknown = void>() {");
    for (const step of plan.steps) this.step(step);
    this.write(isTemplate ? "}(); }" : "}");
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
    else if (step.kind === "alias") this.alias(step.name, step.type);
    else if (step.kind === "exchange") this.exchange(step.exchange);
    else {
      const method = this.called.size > 0 ? "apply_apart" : "apply";
      this.write(`_mb_exchange${step.exchange.start}.${method}(_mb_group${step.masked ? ", _mb_mask" : ""});`);
    }
  }

  private phase(phase: Phase): void {
    const { items, masked, depth, bySimdgroup, parks } = phase;
    const declared = items.flatMap((item) => ("declares" in item ? [item.declares] : []));
    const labels = masked ? "_mb_labels.of" : "nullptr";
    if (this.called.has(phase)) this.write(`_mb::call_each(_mb_group, ${labels}, ${bySimdgroup ? 32 : 1},`);
    else if (bySimdgroup) this.write(`_mb::each_simdgroup(_mb_group, ${labels},`);
    else this.write(masked ? `_mb_mask.each<${depth > 0}>(` : "_mb::each(_mb_group,");
    this.enter(items.flatMap(spansOf), new Set(declared));
    for (const item of items) {
      if ("pieces" in item) this.write(...item.pieces);
      else if ("declares" in item) this.declare(item.declares);
      else this.deposit(item.deposits);
    }
    this.write("});", parks ? "_mb_mask.recount();" : "");
  }

  /** Opens a function of one thread, with the variables that the spans need. */
  private enter(spans: readonly Span[], declared: ReadonlySet<Local>): void {
    const { locals, uniformity, recomputed } = this.analysis;
    const needed = new Set(spans.flatMap((span) => locals.mentionedIn(span)));
    for (const local of needed) {
      if (recomputed.has(local)) for (const input of locals.mentionedIn(initializerOf(local))) needed.add(input);
    }
    const inputs = [...needed].filter((local) => !declared.has(local)).sort((a, b) => a.id - b.id);
    // A copy is const here. If a thread changes it in a way that we did not see, the build fails and the plain one is used.
    const copies = inputs.filter((local) => uniformity.isUniformLocal(local) && !local.isAlias && !local.isConst);
    this.write(`[${["&", ...copies.map(({ name }) => name)]}](const _mb::Lane& _mb_lane) -> void {`);
    for (const local of inputs) {
      if (this.kept.has(local)) this.write(`auto& ${local.name} = _mb_kept${local.id}[_mb_lane];`);
      else if (recomputed.has(local)) this.define(local, true);
    }
  }

  /** Names the type that some code gives. That code never runs, so the threads' variables in it need only their types. */
  private probe(name: string, span: Span, write: () => void): void {
    const { locals, uniformity } = this.analysis;
    this.write(`const auto _mb_probe${span.start} = [&](const _mb::Lane& _mb_lane) {`);
    for (const local of locals
      .mentionedIn(span)
      .filter((each) => uniformity.isOuter(each) && !uniformity.isUniformLocal(each))) {
      if (!contains(span, local.declarator.name))
        this.write(`auto& ${local.name} = _mb::nowhere<_mb_Type${local.id}>();`);
      if (this.indices?.isCounter(local)) this.write(`const uint ${firstOf(local)} = 0;`);
    }
    write();
    this.write(`}; using ${name} = typename decltype(_mb_probe${span.start}(_mb::some<_mb::Lane>()))::Type;`);
  }

  private alias(name: string, type: Span): void {
    this.probe(name, type, () => this.write("return _mb::TypeOf<", type, ">();"));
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
    // The name comes first, since an initializer may use it.
    this.write(`auto& ${local.name} = _mb_kept${local.id}[_mb_lane];`);
    const type = `typename decltype(_mb_kept${local.id})::Type`;
    // Given an array by an alias, Clang's `new` writes zeros past its end.
    const isArray = local.statement && local.declarator.extents.length > 0;
    const array = `typename _mb::Extent<${type}>::Element[_mb::Extent<${type}>::length]`;
    this.write(`new (_mb_kept${local.id}.place(_mb_lane)) ${isArray ? array : type}`);
    if (!local.statement) this.write(`(${this.argument(local)})`);
    else this.write(...(isBracketed ? [value] : ["(", value, ")"]));
    this.write(";");
  }

  private storage(local: Local): void {
    if (!this.typed.has(local)) return;
    const { id, name, specifiers, declarator } = local;
    if (local.statement && hasSpecifier(this.edits.code, local, "auto")) {
      this.probe(`_mb_Type${id}`, declarator, () =>
        this.write(specifiers, declarator, `; return _mb::TypeOf<decltype(${name})>();`),
      );
    } else if (local.statement) {
      const [before, after] = [
        { ...declarator, end: declarator.name },
        { start: declarator.name + 1, end: declarator.initializer },
      ];
      this.write("typedef", specifiers, before, `_mb_Type${id}`, after, ";");
    }
    const sharing = this.analysis.matrices.locals.has(local) ? 32 : 1;
    if (this.kept.has(local)) this.write(`_mb::Kept<_mb_Type${id}, ${sharing}> _mb_kept${id};`);
  }

  /** The call with a last argument that says what to do with its operands. */
  private call({ start, end, open }: Exchange, where: string): void {
    this.write({ start, end: end - 1 }, `${open + 2 < end ? "," : ""} ${where});`);
  }

  private exchange(exchange: Exchange): void {
    this.probe(`_mb_Exchange${exchange.start}`, exchange, () => {
      this.write("return");
      this.call(exchange, "_mb::Probe()");
    });
    this.write(`_mb_Exchange${exchange.start} _mb_exchange${exchange.start};`);
  }

  private deposit(exchange: Exchange): void {
    this.call(exchange, `_mb_exchange${exchange.start}.deposit(_mb_lane)`);
    this.edits.collapse(exchange, `_mb_exchange${exchange.start}.result(_mb_lane)`);
  }
}

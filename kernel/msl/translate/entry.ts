// The glue between a dispatch's block of arguments and the kernel's own parameters.
import { type ArgumentLayout, type Placement, constantsOffset } from "../argument-layout.js";
import { pixelFormats } from "../pixel-formats.js";
import { parameterSpans } from "../reflect/kernels.js";
import type { KernelParameter } from "../reflect/parameters.js";
import { type DataType, alignUp } from "../reflect/types.js";
import type { KernelSignature } from "../shader.js";
import type { Edits, Line } from "./edits.js";
import type { Schedule } from "./schedule.js";

/** Whether no part of it can be chosen by an index, so that a copy can live in registers. */
function isFlat(type: DataType): boolean {
  return type.kind === "struct"
    ? type.fields.every((field) => isFlat(field.type))
    : type.kind === "scalar" || type.kind === "vector";
}

function argument({ parameter, form, slot, offset }: Placement, constants: number): string {
  const constant = `bytes + ${constants + offset}`;
  if (parameter.kind === "threadgroup") return `_mb::threadgroup_argument(shared, ${constant})`;
  if (parameter.kind === "sampler") return `_mb::SamplerArgument{${constant}}`;
  if (parameter.kind === "texture") {
    const { channels, channelBytes, encoding, blueFirst } = pixelFormats.get(form)!;
    const format = `{${channels}, ${channelBytes}, _mb::Encoding::${encoding}, ${blueFirst}}`;
    return `_mb::TextureArgument{addresses[${slot}], ${constant}, ${format}}`;
  }
  return form === "value"
    ? `_mb::ValueArgument<${parameter.data!.size}, ${isFlat(parameter.data!)}>{${constant}}`
    : `_mb::Address{addresses[${slot}]}`;
}

function callee(edits: Edits, { instantiation, definition, callee: name }: KernelSignature): string {
  const address = `&${["::msl", ...(instantiation ?? definition).scope, edits.text(name)].join("::")}`;
  const spelt = instantiation?.kind === "function" ? instantiation : undefined;
  if (!spelt) return address;
  // The parameter types choose among overloads, and fill in template arguments that were left out.
  const types = parameterSpans(edits.code, spelt).map((span) => `${edits.text(span)}, `);
  return `static_cast<void (*)(${types.join("")}_mb::Guard)>(${address})`;
}

export interface EntryOptions {
  readonly layout: ArgumentLayout;
  readonly schedule: Schedule;
  readonly guarded: boolean;
}

export function entryPoint(edits: Edits, kernel: KernelSignature, { layout, schedule, guarded }: EntryOptions): Line[] {
  const constants = constantsOffset(layout.bufferCount);
  const placementOf = (parameter: KernelParameter): Placement | undefined =>
    layout.placements.find((placement) => placement.parameter === parameter);
  const values = kernel.parameters.map((parameter) =>
    parameter.kind === "built-in" ? `thread.${parameter.attribute}()` : argument(placementOf(parameter)!, constants),
  );
  const slots = kernel.parameters.map(
    (parameter, i) => `position == ${i} ? ${Math.max(placementOf(parameter)?.slot ?? 0, 0)} : `,
  );
  const guard = guarded ? "_mb::Guard{&thread, bytes, slot_of, findings}" : "_mb::Guard{&thread}";
  const usesLanes = kernel.parameters.some(
    (parameter) => parameter.kind === "built-in" && /index_in/.test(parameter.attribute),
  );
  const scope = (kernel.instantiation ?? kernel.definition).scope;
  const text = [
    "namespace { namespace msl {",
    ...scope.map((name) => `namespace ${name} {`),
    "struct _mb_Kernel {",
    `static constexpr unsigned size = ${alignUp(constants + layout.constantBytes, 16)};`,
    `static constexpr _mb::Schedule schedule = _mb::Schedule::${schedule};`,
    `static constexpr bool uses_lanes = ${usesLanes || schedule === "fibers"};`,
    `static constexpr unsigned slot_of(unsigned position) { return ${slots.join("")}0; }`,
    "static _MB_INLINE void run(const char* bytes, const auto& addresses, char* shared, const _mb::Thread& thread, _mb::Findings* findings) {",
    layout.logSlot < 0 ? "" : `_mb::log_buffer = _mb::buffer(bytes, ${layout.logSlot});`,
    `_mb::call<${callee(edits, kernel)}>(${[...values, guard].join(", ")});`,
    "} };",
    `${"}".repeat(scope.length)} } }`,
    `_MB_ENTRY(${["msl", ...scope, "_mb_Kernel"].join("::")})`,
  ];
  return text.map((line) => ({ text: line, token: kernel.token }));
}

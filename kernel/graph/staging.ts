// Fits a plan to a CUDA graph. Our shaders in a graph can be pointed at other buffers for each launch, but a library's
// kernels and plain copies cannot, so those get buffers that stay put.

import type { Device } from "../device/device.js";
import type { Command } from "./commands.js";
import type { Schedule, ScheduledCommand } from "./schedule.js";
import { Program } from "./shaders/program.js";
import { COOPERATIVE_GROUP, lineOfThreads } from "./shaders/shader.js";

/** A graph saves about a microsecond a command, in which a GPU copies this much. */
const WORTH_OF_A_COMMAND = 1 << 20;

const COPY = `#include <metal_stdlib>
using namespace metal;

struct Parameters {
  uint blocks;
  uint rest;
};

kernel void stage(device const uchar* from, device uchar* to, constant Parameters& p, uint id [[thread_position_in_grid]]) {
  if (id < p.blocks) ((device uint4*)to)[id] = ((device const uint4*)from)[id];
  if (id < p.rest) to[ulong(p.blocks) * 16 + id] = from[ulong(p.blocks) * 16 + id];
}
`;

const programs = new WeakMap<Device, Program>();

function copyByShader(device: Device, byteLength: number): Command {
  if (!programs.has(device)) programs.set(device, new Program(device, "stage", COPY, [true, false]));
  const scalars = [Math.floor(byteLength / 16), byteLength % 16];
  const grid = lineOfThreads(Math.max(...scalars, 1), COOPERATIVE_GROUP);
  return { kind: "shader", program: programs.get(device)!, scalars, grid };
}

/** Undefined if the device has no graphs, or if one would not be safe to run again from its start, or would not pay. */
export function stagedForGraph(device: Device, schedule: Schedule): Schedule | undefined {
  const { commands, firstOutput, firstTemporary } = schedule;
  const writesGiven = ({ command, slots }: ScheduledCommand): boolean =>
    (command.kind === "copy" || command.kind === "clear") && slots.at(-1)! < firstOutput;
  if (!device.driver.hasGraphs || commands.length < 2 || commands.some(writesGiven)) return undefined;

  const moving = new Set(schedule.moving);
  const moves = (slot: number): boolean => moving.has(slot) || (slot >= firstOutput && slot < firstTemporary);
  const byteLengths = [...schedule.byteLengths];
  const standIns = new Map<number, number>();
  for (const { command, slots } of commands) {
    for (const slot of command.kind === "shader" ? [] : slots) {
      if (moves(slot) && !standIns.has(slot)) standIns.set(slot, byteLengths.push(byteLengths[slot]) - 1);
    }
  }
  const stagedBytes = [...standIns.keys()].reduce((sum, slot) => sum + byteLengths[slot], 0);
  if (stagedBytes > commands.length * WORTH_OF_A_COMMAND) return undefined;

  const copy = (from: number, to: number): ScheduledCommand => ({
    command: copyByShader(device, byteLengths[from]),
    slots: [from, to],
    operation: undefined,
    live: [],
  });
  const filled = new Set<number>();
  const staged = commands.flatMap((each) => {
    const inputs = [...new Set(each.slots)].filter((slot) => moving.has(slot) && standIns.has(slot));
    const copies = inputs.filter((slot) => !filled.has(slot)).map((slot) => copy(slot, standIns.get(slot)!));
    for (const slot of inputs) filled.add(slot);
    return [...copies, { ...each, slots: each.slots.map((slot) => standIns.get(slot) ?? slot) }];
  });
  for (const [slot, standIn] of standIns) if (slot >= firstOutput) staged.push(copy(standIn, slot));
  return { ...schedule, commands: staged, byteLengths };
}

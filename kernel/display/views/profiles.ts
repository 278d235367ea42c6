// Bar charts of where the time goes, in tensor code and in a Core ML model.

import { formatCount } from "../../base/numbers.js";
import type { Profile } from "../../coreml/profile.js";
import { formatPercent } from "../../sampling/format.js";
import type { OperationProfile, TensorProfile } from "../../tensor/profile.js";
import { BLUE, css, ORANGE, type Color } from "../core/colors.js";
import { card, chip, escape, FAINT, figure, fold, graphic, MONO, tag } from "../core/html.js";
import { table } from "../core/table.js";
import { formatBytes } from "../core/units.js";

const [TIME_PIXELS, MEMORY_PIXELS] = [200, 90];
const SLOWEST_SHOWN = 12;
const [TIMELINE_COLUMNS, TIMELINE_HEIGHT] = [160, 48];

const milliseconds = (ms: number): string => `${ms.toFixed(3)} ms`;

function bar(share: number, pixels: number, color: Color): string {
  const width = Math.max(Math.round(pixels * (share || 0)), 1);
  return tag("div", `width:${width}px;height:10px;background:${css(color)};border-radius:0 2px 2px 0`);
}

function timeCells(name: string, ms: number, longest: number, total: number): string[] {
  const share = tag("span", FAINT, formatPercent(ms / (total || 1)));
  return [tag("span", MONO, escape(name)), bar(ms / longest, TIME_PIXELS, BLUE), milliseconds(ms), share];
}

function heading({ device, totalMs }: Profile | TensorProfile): string[] {
  return [tag("b", "", "Profile"), chip(device.backend, css(BLUE, 0.2)), figure("total", milliseconds(totalMs))];
}

export function drawModelProfile(profile: Profile): Record<string, string> {
  const { byType, operations, totalMs } = profile;
  const line = (name: string, note: string, ms: number): string[] => [
    ...timeCells(name, ms, byType[0].ms, totalMs),
    tag("span", FAINT, escape(note)),
  ];
  const slowest = operations.toSorted((a, b) => b.ms - a.ms).slice(0, SLOWEST_SHOWN);
  const html = card(
    heading(profile),
    table(
      [],
      byType.map(({ type, count, ms }) => line(type, `× ${count}`, ms)),
      "llrr",
    ) +
      fold(
        "slowest operations",
        table(
          [],
          slowest.map(({ name, type, ms }) => line(name, type, ms)),
          "llrr",
        ),
      ),
  );
  return { "text/html": html, "text/plain": String(profile) };
}

/** Each column is the most that was in use during a run of launches. */
function memoryTimeline({ timeline, peakBytes }: TensorProfile): string {
  const count = Math.min(timeline.length, TIMELINE_COLUMNS);
  const peaks = Array.from({ length: count }, () => 0);
  timeline.forEach(({ bytes }, at) => {
    const column = Math.floor((at * count) / timeline.length);
    peaks[column] = Math.max(peaks[column], bytes);
  });
  const columns = peaks.map((bytes) => {
    const height = Math.max(Math.round((TIMELINE_HEIGHT * bytes) / (peakBytes || 1)), 1);
    return tag(
      "div",
      `width:${Math.min(Math.floor((3 * TIMELINE_COLUMNS) / count), 12)}px;height:${height}px;background:${css(ORANGE)}`,
    );
  });
  return (
    tag("div", `margin-top:8px;${FAINT}`, "memory in use, launch by launch") +
    tag("div", `display:flex;align-items:flex-end;height:${TIMELINE_HEIGHT}px`, columns.join(""))
  );
}

export function drawTensorProfile(profile: TensorProfile): Record<string, string> {
  const { operations, totalMs, launches, peakBytes } = profile;
  const line = (operation: OperationProfile): string[] => [
    ...timeCells(operation.name, operation.ms, operations[0].ms, totalMs),
    formatCount(operation.launches),
    bar(operation.peakBytes / peakBytes, MEMORY_PIXELS, ORANGE),
    formatBytes(operation.peakBytes),
  ];
  const tableOf = (some: readonly OperationProfile[]): string =>
    table(["operation", "time", "", "", "launches", "peak memory", ""], some.map(line), "llrrrlr");
  const others = operations.slice(SLOWEST_SHOWN);
  const body = [
    tableOf(operations.slice(0, SLOWEST_SHOWN)),
    others.length > 0 ? fold(`${others.length} more`, tableOf(others)) : "",
    launches > 1 ? graphic(memoryTimeline(profile)) : "",
  ];
  const html = card(
    [...heading(profile), figure("launches", formatCount(launches)), figure("peak", formatBytes(peakBytes))],
    launches > 0 ? body.join("") : "The function gave the device no work. Return the tensors that it makes.",
  );
  return { "text/html": html, "text/plain": String(profile) };
}

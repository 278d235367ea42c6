import type { BenchmarkResult } from "../../device/inspection/benchmark.js";
import { formatCount, formatNumber } from "../../base/numbers.js";
import { BLUE, css } from "../core/colors.js";
import { bold, chip, FAINT, FONT, meter, note, tag } from "../core/html.js";
import { table, textTable } from "../core/table.js";
import { formatBytes } from "../core/units.js";

function formatTime(ms: number): string {
  const [scaled, unit] = ms < 1 ? [ms * 1000, "µs"] : ms < 1000 ? [ms, "ms"] : [ms / 1000, "s"];
  return `${formatNumber(scaled, 3)} ${unit}`;
}

/** One result, or several beside the first. Those with no name go by their kernel's. */
export function drawBenchmarks(
  named: readonly (readonly [name: string, result: BenchmarkResult])[],
): Record<string, string> {
  const [[, first]] = named;
  const speedUp = (text: string): string[] => (named.length > 1 ? [text] : []);
  const headings = ["kernel", "device", "median", ...speedUp("speed-up"), "range", "runs", "bandwidth", "of the peak"];
  const rows = named.map(([name, { kernel, device, medianMs, minMs, maxMs, runs, bandwidth, peakBandwidth }]) => [
    name || kernel,
    device.backend,
    formatTime(medianMs),
    ...speedUp(`${formatNumber(first.medianMs / medianMs, 3)}×`),
    `${formatTime(minMs)} to ${formatTime(maxMs)}`,
    formatCount(runs),
    `${formatBytes(bandwidth)}/s`,
    `${formatNumber((100 * bandwidth) / peakBandwidth, 2)}%`,
  ]);
  const cells = rows.map(([name, backend, median, ...rest], row) => {
    const { bandwidth, peakBandwidth } = named[row][1];
    const figures = rest.map((text, index) =>
      index === rest.length - 4 || index === rest.length - 3 ? tag("span", FAINT, text) : text,
    );
    return [bold(name), chip(backend), bold(median), ...figures, meter(bandwidth / peakBandwidth, css(BLUE), 140)];
  });
  const peaks = new Set(
    named.map(([, { device, peakBandwidth }]) => `${formatBytes(peakBandwidth)}/s on ${device.name}`),
  );
  const isCached = named.some(([, { bandwidth, peakBandwidth }]) => bandwidth > peakBandwidth);
  const method = `Bandwidth counts each byte of the arguments once. The peak is a large copy's: ${[...peaks].join(", ")}.${isCached ? " Data that fits a cache can beat it." : ""}`;
  return {
    "text/html": tag("div", FONT, table([...headings, ""], cells, "llrrrrrr".slice(0, headings.length)) + note(method)),
    "text/plain": `${textTable([headings, ...rows], "llrrrrrr")}\n${method}`,
  };
}

// What `model.diagnose` found, with a chart of the error along the model.

import { formatCount } from "../../base/numbers.js";
import {
  formatError,
  MOST_FINDINGS_SHOWN,
  type Diagnosis,
  type OperationError,
} from "../../coreml/diagnose/diagnosis.js";
import { drawChart, INK } from "../charts/chart.js";
import { css, GREEN, VERMILION } from "../core/colors.js";
import { bold, card, chip, code, escape, figure, fold, note, tag } from "../core/html.js";
import { table } from "../core/table.js";
import { formatPlotted } from "../charts/series.js";

const MOST_POINTS = 1200;
const WORST_SHOWN = 10;
/** In percent. Errors beyond these are drawn at the edge. */
const [LEAST, MOST] = [0.001, 1000];

function chartOf({ operations, findings, tolerance }: Diagnosis): string {
  const percent = (error: number): number => Math.min(Math.max(100 * error, LEAST), MOST);
  const stride = Math.ceil(operations.length / MOST_POINTS);
  const [errors, faults]: number[][][] = [[], []];
  for (let start = 0; start < operations.length; start += stride) {
    const worst = Math.max(...operations.slice(start, start + stride).map(({ error }) => error));
    // The exact ones are mostly shapes and indices.
    if (worst > 0) (worst === Infinity ? faults : errors).push([start, percent(worst)]);
  }
  const marks = findings.slice(0, MOST_FINDINGS_SHOWN).map(({ name, type }) => {
    const at = operations.findIndex((operation) => operation.name === name && operation.type === type);
    return at < 0 ? [] : [at, percent(operations[at].error)];
  });
  const last = operations.length - 1;
  const symbolSize = operations.length > 150 ? 3 : 6;
  const level = [0, last].map((at) => [at, percent(tolerance)]);
  const series = [
    { name: "error", type: "scatter", data: errors, symbolSize },
    ...(faults.length > 0
      ? [{ name: "NaN or overflow", type: "scatter", data: faults, symbolSize, symbol: "rect" }]
      : []),
    { name: "", type: "line", data: level, showSymbol: false, lineStyle: { color: INK, width: 1, type: "dashed" } },
    {
      name: "",
      type: "scatter",
      data: marks,
      symbolSize: 14,
      itemStyle: { color: "transparent", borderColor: css(VERMILION), borderWidth: 2, opacity: 1 },
    },
  ];
  const chart = {
    series,
    xAxis: { min: 0, max: last, minInterval: 1 },
    yAxis: { min: LEAST, max: MOST },
    alt: `Chart of the error of ${formatCount(operations.length)} operations against float32`,
    remark: `The dashed line is the tolerance.${findings.length > 0 ? " Rings mark the findings." : ""}`,
  };
  return drawChart(chart, { xLabel: "operation", yLabel: "% off from float32", logY: true, height: 240 });
}

function tableOf(operations: readonly OperationError[], by: "error" | "largest"): string {
  const worst = operations.toSorted((a, b) => b[by] - a[by] || 0).slice(0, WORST_SHOWN);
  const rows = worst.map(({ name, type, error, largest }) => [
    code(name),
    escape(type),
    error === Infinity ? "not finite" : formatError(error),
    formatPlotted(largest, 3),
  ]);
  return table(["result", "operation", "error", "largest in float32"], rows, "llrr");
}

export function drawDiagnosis(diagnosis: Diagnosis): Record<string, string> {
  const { ok, findings, operations, error } = diagnosis;
  const heading = [
    bold("Diagnosis"),
    ok
      ? chip("ok", css(GREEN, 0.25))
      : chip(`${findings.length} finding${findings.length > 1 ? "s" : ""}`, css(VERMILION, 0.25)),
    figure("operations", formatCount(operations.length)),
    error === Infinity ? figure("results", "not finite") : figure("results off by", formatError(error)),
  ];
  const rows = findings
    .slice(0, MOST_FINDINGS_SHOWN)
    .map(({ kind, message }) => [chip(kind, css(VERMILION, 0.25)), escape(message)]);
  const more = findings.length - rows.length;
  const isExact = operations.every((operation) => operation.error === 0);
  const body = [
    ok ? "" : tag("div", "max-width:720px;margin-bottom:6px", table([], rows)),
    more > 0 ? note(`… and ${formatCount(more)} more, in findings.`) : "",
    isExact ? note("Every operation gives what it does in float32.") : chartOf(diagnosis),
    isExact ? "" : fold("greatest errors", tableOf(operations, "error")),
    operations.length > 0 ? fold("largest numbers", tableOf(operations, "largest")) : "",
  ];
  return { "text/html": card(heading, body.join("")), "text/plain": String(diagnosis) };
}

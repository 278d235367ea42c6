// A pretrained model's card. It reads no weights, so it costs nothing however large they are.

import type { PretrainedModel } from "../../models/pretrained-model.js";
import { formatSummary, summaryOf } from "../../models/summary.js";
import { BLUE, css } from "../core/colors.js";
import { bold, card, chip, code, figure, fold } from "../core/html.js";
import { table } from "../core/table.js";
import { formatBytes } from "../core/units.js";
import { briefly } from "./records.js";

const ROWS_UNFOLDED = 24;

const tableOf = (rows: readonly (readonly string[])[]): string =>
  table(
    [],
    rows.map((row) => row.map((cell) => code(cell))),
  );

export function drawPretrainedModel(model: PretrainedModel): Record<string, string> {
  const summary = summaryOf(model);
  const heading = [
    bold(summary.name),
    chip(summary.backend, css(BLUE, 0.2)),
    chip(model.training ? "train" : "eval"),
    figure("", summary.size),
    figure("memory", formatBytes(summary.bytes)),
  ];
  const more = summary.rows.slice(ROWS_UNFOLDED);
  const body = [
    tableOf(summary.rows.slice(0, ROWS_UNFOLDED)),
    more.length > 0 ? fold(`${more.length} more`, tableOf(more)) : "",
    fold("config", tableOf(Object.entries(model.config).map(([name, value]) => [name, briefly(value)]))),
  ];
  return { "text/html": card(heading, body.join("")), "text/plain": formatSummary(summary) };
}

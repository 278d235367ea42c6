import { inspect } from "node:util";
import type { Choice, Generation } from "../../generate/generation.js";
import { formatPercent } from "../../sampling/format.js";
import { css, ORANGE } from "../core/colors.js";
import { bold, card, escape, FAINT, fold, MONO, note, tag } from "../core/html.js";
import { table } from "../core/table.js";

/** A token of this many bits of surprise, or more, gets the deepest shade. */
const MOST_BITS = 10;
const MOST_LISTED = 128;

const describe = ({ id, text, probability }: Choice): string =>
  `${text === undefined ? id : JSON.stringify(text)} ${formatPercent(probability)}`;

/** The text, with each token shaded by how much it surprised the model. */
export function drawGeneration(generation: Generation): Record<string, string> {
  const { prompt, pieces } = generation;
  const steps = Array.from({ length: generation.keptSteps }, (_, step) => generation.alternativesAt(step, 4));
  const tokens = steps.map(({ drawn, likeliest }, step) => {
    const shade = css(ORANGE, 0.6 * Math.min(-Math.log2(drawn.probability) / MOST_BITS, 1));
    const title = `step ${step}, token ${drawn.id}: ${describe(drawn)}\nlikeliest: ${likeliest.map(describe).join(", ")}`;
    return tag("span", `background:${shade};border-radius:2px`, escape(pieces[step] ?? ""), { title });
  });
  const cell = (choice: Choice): string => tag("span", `${MONO};white-space:pre`, escape(describe(choice)));
  const rows = steps
    .slice(0, MOST_LISTED)
    .map(({ drawn, likeliest }, step) => [String(step), cell(drawn), ...likeliest.map(cell)]);
  const body = [
    tag("div", `${MONO};white-space:pre-wrap;max-width:900px`, [
      tag("span", FAINT, escape(prompt)),
      ...tokens,
      escape(pieces.slice(steps.length).join("")),
    ]),
    note("The deeper the shade, the less likely the token. Hover over one to see its rivals."),
    fold(
      steps.length > MOST_LISTED ? `the first ${MOST_LISTED} steps` : "each step",
      table(["step", "drawn", "likeliest", "", "", ""], rows, "r"),
    ),
  ];
  const html = card([bold("Generation"), tag("span", FAINT, escape(generation.summary))], body.join(""));
  return { "text/html": html, "text/plain": inspect(generation) };
}

/** A row for each of a batch. */
export function drawGenerations(generations: readonly Generation[]): Record<string, string> {
  const text = (content: string, style: string = ""): string =>
    tag("div", `${MONO};white-space:pre-wrap;max-width:480px;${style}`, escape(content));
  const rows = generations.map(({ prompt, messages, pieces, tokenIds, stopReason }, index) => {
    const asked = messages.at(-2)?.content;
    return [
      String(index),
      text(typeof asked === "string" ? asked : prompt, FAINT),
      text(pieces.join("")),
      String(tokenIds.length),
      stopReason,
    ];
  });
  return {
    "text/html": card(
      [bold(`${generations.length} generations`)],
      table(["", "prompt", "text", "tokens", "stopReason"], rows, "rllr"),
    ),
    "text/plain": generations.map((generation, index) => `${index}: ${inspect(generation)}`).join("\n"),
  };
}

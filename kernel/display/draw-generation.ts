import { inspect } from "node:util";
import type { Generation } from "../coreml/generate/generation.js";
import { formatPercent } from "../sampling/format.js";
import { css, ORANGE } from "./colors.js";
import { card, escape, FAINT, MONO, SMALL, tag } from "./html.js";

/** A token of this many bits of surprise, or more, gets the deepest shade. */
const MOST_BITS = 10;

/** The text, with each token shaded by how much it surprised the model. */
export function drawGeneration(generation: Generation): Record<string, string> {
  const { prompt, tokenIds, pieces } = generation;
  const tokens = generation.probabilities().map((probability, step) => {
    const shade = css(ORANGE, 0.6 * Math.min(-Math.log2(probability) / MOST_BITS, 1));
    const title = `step ${step}, token ${tokenIds[step]}: ${formatPercent(probability)}`;
    return tag("span", `background:${shade};border-radius:2px`, escape(pieces[step] ?? ""), { title });
  });
  const text = tag("div", `${MONO};white-space:pre-wrap;max-width:900px`, [
    tag("span", FAINT, escape(prompt)),
    ...tokens,
  ]);
  const legend = tag(
    "div",
    `${SMALL};margin-top:4px`,
    "The deeper the shade, the less likely the token. steps[i] shows its rivals.",
  );
  const html = card([tag("b", "", "Generation"), tag("span", FAINT, escape(generation.summary))], text + legend);
  return { "text/html": html, "text/plain": inspect(generation) };
}

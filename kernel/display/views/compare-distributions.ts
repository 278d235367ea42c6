// Several distributions at once, and a distribution beside what was really drawn from it.

import type { ChangedToken } from "../../sampling/changes.js";
import { Distribution } from "../../sampling/distribution.js";
import type { Line } from "../../sampling/explanation.js";
import { describeSettings, formatPercent, nameOf } from "../../sampling/format.js";
import { quote } from "../../base/validate.js";
import { formatCount, formatNumber } from "../../base/numbers.js";
import { Tensor } from "../../tensor/tensor.js";
import { BLUE, css, ORANGE } from "../core/colors.js";
import { bold, card, chip, code, escape, FAINT, figure, FONT, graphic, note, swatch, tag } from "../core/html.js";
import { numbersOf } from "../charts/series.js";
import { table, textTable } from "../core/table.js";

const MOST_TOKENS = 14;

function changedIn({ explanation }: Distribution): [cause: string, token: ChangedToken][] {
  return explanation.changes.flatMap(({ cause, tokens }) =>
    tokens.map((token): [string, ChangedToken] => [cause, token]),
  );
}

/** The likeliest tokens of any of them, by id. */
function leadersOf(distributions: readonly Distribution[]): Map<number, Line> {
  const lines = distributions.flatMap(({ explanation }) => explanation.lines.filter((line) => line.token));
  // A token that was likely until something changed it may have no line of its own.
  for (const { id, label, before } of distributions.flatMap(changedIn).map(([, token]) => token))
    lines.push({
      fate: "kept",
      count: 1,
      token: { id, label, drawn: false },
      before,
      after: before,
      cumulative: undefined,
    });
  const best = new Map<number, Line>();
  for (const line of lines.sort((a, b) => b.after - a.after || b.before - a.before)) {
    if (!best.has(line.token!.id) && best.size < MOST_TOKENS) best.set(line.token!.id, line);
  }
  return new Map([...best].sort(([, a], [, b]) => b.before - a.before));
}

/** Each leader's probability, then that of all the other survivors. */
function probsOf({ tokenIds, probabilities }: Distribution, leaders: readonly number[]): number[] {
  const probs = leaders.map((id) => probabilities[tokenIds.indexOf(id)] ?? 0);
  return [...probs, tokenIds.reduce((sum, id, rank) => sum + (leaders.includes(id) ? 0 : probabilities[rank]), 0)];
}

function bar(pixels: number, fill: string, height: number = 10): string {
  return tag("div", `width:${Math.ceil(pixels)}px;height:${height}px;background:${fill};border-radius:0 2px 2px 0`);
}

const nameCell = (name: string, isToken: boolean): string =>
  isToken ? code(name) : tag("span", "font-style:italic", name);

/** One row for each token, and one column for each distribution, all on one scale. */
export function drawComparison(
  named: readonly (readonly [name: string, distribution: Distribution])[],
): Record<string, string> {
  const leaders = leadersOf(named.map(([, distribution]) => distribution));
  const ids = [...leaders.keys()];
  const columns = named.map(([name, distribution]) => {
    const { explanation } = distribution;
    const changed = changedIn(distribution);
    const describe = (id: number, prob: number): string => {
      const [cause, token] = changed.findLast(([, each]) => each.id === id) ?? [];
      if (token?.effect === "cut") return `cut by ${cause}`;
      const fate = explanation.lines.find((line) => line.token?.id === id)?.fate ?? "cut";
      return `${prob > 0 ? formatPercent(prob) : fate}${token ? ` (${token.effect})` : ""}`;
    };
    const probs = probsOf(distribution, ids);
    const texts = probs.map((prob, row) =>
      row < ids.length ? describe(ids[row], prob) : prob > 0 ? formatPercent(prob) : "–",
    );
    const facts = `${formatCount(explanation.kept)} kept, ${explanation.entropy.toFixed(2)} bits`;
    return {
      title: name || describeSettings(explanation)[1],
      facts,
      probs,
      texts,
      drawn: ids.indexOf(distribution.token),
    };
  });
  const longest = Math.max(...columns.flatMap(({ probs }) => probs));
  const pixels = Math.max(Math.round(680 / columns.length) - 70, 50);
  const hasOthers = columns.some(({ probs }) => probs.at(-1)! > 0);
  const names = [...[...leaders.values()].map(nameOf), ...(hasOthers ? ["all others"] : [])];
  const rows = names.map((name, row) => [
    nameCell(name, row < ids.length),
    ...columns.map(({ probs, texts, drawn }) => {
      if (probs[row] === 0) return tag("span", "font-size:11px;opacity:0.55", texts[row]);
      const fill = css(row === (drawn < 0 ? ids.length : drawn) ? ORANGE : BLUE, row < ids.length ? 1 : 0.5);
      return tag("div", "display:flex;align-items:center;column-gap:6px", [
        bar((probs[row] / longest) * pixels, fill),
        texts[row],
      ]);
    }),
  ]);
  const titles = columns.map(
    ({ title, facts }) => chip(title, css(BLUE, 0.16)) + tag("div", `${FAINT};margin:3px 0`, facts),
  );
  const key = tag("div", "font-size:11px;margin-top:4px", swatch(css(ORANGE), "drawn"));
  return {
    "text/html": tag("div", FONT, graphic(table([], [["", ...titles], ...rows])) + key),
    "text/plain": textTable([
      ["", ...columns.map(({ title }) => title)],
      ["", ...columns.map(({ facts }) => facts)],
      ...names.map((name, row) => [name, ...columns.map(({ texts }) => texts[row])]),
    ]),
  };
}

export function drawDraws(distribution: Distribution, tokenIds: Tensor | ArrayLike<number>): Record<string, string> {
  if (!(distribution instanceof Distribution)) {
    throw new TypeError(`display.draws: expected a result of sampling.distribution, but got ${quote(distribution)}.`);
  }
  const draws = numbersOf("display.draws", tokenIds instanceof Tensor ? tokenIds.data() : (tokenIds ?? []));
  const isId = (id: number): boolean => Number.isInteger(id) && id >= 0;
  if (draws.length === 0 || !Array.prototype.every.call(draws, isId)) {
    throw new TypeError(`display.draws: expected the ids of the tokens that were drawn, but got ${quote(tokenIds)}.`);
  }
  const survivors = new Set(distribution.tokenIds);
  const leaders = [...leadersOf([distribution])].filter(([id]) => survivors.has(id));
  const ids = leaders.map(([id]) => id);
  const probs = [...probsOf(distribution, ids), 0];
  const counts = probs.map(() => 0);
  for (let at = 0; at < draws.length; at++) {
    const row = ids.indexOf(draws[at]);
    counts[row >= 0 ? row : ids.length + Number(!survivors.has(draws[at]))]++;
  }

  const longest = Math.max(...probs, ...counts.map((count) => count / draws.length));
  const rows = [...leaders.map(([, line]) => nameOf(line)), "other survivors", "tokens that were cut"]
    .map((name, row) => {
      const [prob, count] = [probs[row], counts[row]];
      const expected = prob * draws.length;
      const spread = Math.sqrt(expected * (1 - prob));
      const gap =
        spread > 0 ? `${count < expected ? "−" : "+"}${(Math.abs(count - expected) / spread).toFixed(1)} σ` : "";
      const seen = tag(
        "div",
        "margin-top:-10px;margin-bottom:4px",
        bar((count / draws.length / longest) * 260, css(ORANGE), 6),
      );
      const texts = [formatNumber(expected, 4), String(count), prob === 0 ? "impossible" : gap];
      const bars = bar((prob / longest) * 260, css(BLUE, 0.45), 14) + seen;
      return { name, texts, cells: [nameCell(name, row < ids.length), bars, ...texts.map(escape)] };
    })
    .filter((_, row) => probs[row] > 0 || counts[row] > 0);
  const title = `${formatCount(draws.length)} draws`;
  const { explanation } = distribution;
  const heading = [
    bold(title),
    chip(describeSettings(explanation)[1], css(BLUE, 0.16)),
    figure("survivors", formatCount(explanation.kept)),
    swatch(css(BLUE, 0.45), "expected"),
    swatch(css(ORANGE), "observed"),
  ];
  const body = table(
    ["token", "", "expected", "observed", "gap"],
    rows.map(({ cells }) => cells),
    "llrrr",
  );
  const text = textTable(
    [["token", "expected", "observed", "gap"], ...rows.map(({ name, texts }) => [name, ...texts])],
    "lrrr",
  );
  return {
    "text/html": card(heading, graphic(body) + note("By chance alone, about 1 gap in 20 is past 2 σ.")),
    "text/plain": `${title}\n${text}`,
  };
}

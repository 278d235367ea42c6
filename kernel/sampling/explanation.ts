// Chooses the few lines that tell the story of a distribution, for both its text and its chart.

import type { Change } from "./changes.js";
import type { Settings } from "./options.js";
import type { Report } from "./report.js";

export type Labels =
  | readonly unknown[]
  | ((tokenId: number) => unknown)
  | {
      /** One more than the greatest id. */
      readonly vocabSize?: number;
      /** The text of some ids. */
      decode(tokenIds: number[]): string;
    };

export type Fate = "kept" | "cut by min-p" | "cut by top-p" | "cut by top-k" | "impossible";

/** One token, or several in a row that share a fate. */
export interface Line {
  readonly fate: Fate;
  readonly count: number;
  /** Present when the line is a single token. */
  readonly token?: { readonly id: number; readonly label: string | undefined; readonly drawn: boolean };
  /** Under a plain softmax of the whole vocabulary. */
  readonly before: number;
  /** The chance of being drawn. */
  readonly after: number;
  /** The running sum that top-p compares, up to and including this line, where it is known. */
  readonly cumulative: number | undefined;
}

export interface Explanation {
  readonly settings: Settings;
  readonly kept: number;
  /** The survivors' share of the probability before sampling. */
  readonly keptMass: number;
  /** Of the final probabilities, in bits. */
  readonly entropy: number;
  readonly draw: number;
  readonly lines: readonly Line[];
  readonly changes: readonly Change[];
}

interface Findings {
  readonly settings: Settings;
  readonly report: Report;
  /** How many tokens have a chance at all. */
  readonly possible: number;
  /** The survivors and some runners-up, likeliest first. */
  readonly ids: Int32Array;
  readonly weigh: (rank: number, temperature: number) => number;
  readonly probabilities: readonly number[];
  readonly labels: Labels | undefined;
  readonly changes: readonly Change[];
}

const LEADERS_SHOWN = 14;
const SHOWN_AFTER_A_CUT = 3;

export function labelOf(labels: Labels | undefined, id: number): string | undefined {
  if (!labels) return undefined;
  // A model may pad its logits past its tokenizer's ids.
  if ("vocabSize" in labels && id >= labels.vocabSize!) return undefined;
  // Some tokenizers are functions too.
  const label = "decode" in labels ? labels.decode([id]) : typeof labels === "function" ? labels(id) : labels[id];
  return label === undefined || label === null ? undefined : String(label);
}

export function explain(findings: Findings): Explanation {
  const { settings, report, possible, ids, weigh, probabilities, labels, changes } = findings;
  const { afterMinP, afterTopP, afterTopK } = report;
  const temperatureFirst = settings.order === "temperature-first";
  const ends: [fate: Fate, rank: number, massToThere: number][] = [
    ["kept", afterMinP, NaN],
    ["cut by min-p", afterTopP, report.massAfterTopP],
    ["cut by top-p", afterTopK, report.massAfterTopK],
    ["cut by top-k", possible, report.wholeMass],
    ["impossible", settings.vocabSize, 0],
  ];

  const lines: Line[] = [];
  let [rank, seen, cumulative] = [0, 0, 0];
  for (const [fate, end, massToEnd] of ends) {
    const start = rank;
    const isShown = (at: number): boolean =>
      at < Math.max(LEADERS_SHOWN, start + SHOWN_AFTER_A_CUT) || at === afterMinP - 1 || ids[at] === report.token;
    const judged = !temperatureFirst || end <= afterTopK;
    for (; rank < Math.min(end, ids.length); rank++) {
      const before = weigh(rank, 1) / report.wholeMass;
      seen += before;
      cumulative += temperatureFirst ? weigh(rank, settings.temperature) / report.topPMass : before;
      const line = {
        fate,
        count: 1,
        before,
        after: probabilities[rank] ?? 0,
        cumulative: judged ? cumulative : undefined,
      };
      const alone = isShown(rank) || (isShown(rank - 1) && (rank + 1 === end || isShown(rank + 1)));
      if (!alone) addToGroup(lines, line);
      else
        lines.push({
          ...line,
          token: { id: ids[rank], label: labelOf(labels, ids[rank]), drawn: ids[rank] === report.token },
        });
    }
    if (rank < end) {
      // These were never fetched; the report has their mass.
      const before = Math.max(massToEnd / report.wholeMass - seen, 0);
      seen += before;
      cumulative = temperatureFirst ? 1 : seen;
      const isKnown = !temperatureFirst || end === afterTopK;
      addToGroup(lines, { fate, count: end - rank, before, after: 0, cumulative: isKnown ? cumulative : undefined });
      rank = end;
    }
  }

  const keptMass = lines.reduce((sum, line) => sum + (line.fate === "kept" ? line.before : 0), 0);
  const entropy = probabilities.reduce((sum, chance) => (chance > 0 ? sum - chance * Math.log2(chance) : sum), 0);
  return { settings, kept: afterMinP, keptMass, entropy, draw: settings.draw ?? report.draw, lines, changes };
}

function addToGroup(lines: Line[], line: Line): void {
  const last = lines.at(-1);
  if (!last || last.token || last.fate !== line.fate) {
    lines.push(line);
  } else {
    const [count, before, after] = [last.count + line.count, last.before + line.before, last.after + line.after];
    lines[lines.length - 1] = { ...line, count, before, after };
  }
}

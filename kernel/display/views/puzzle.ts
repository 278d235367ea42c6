import type { Trace } from "../../device/inspection/trace.js";
import { COUNTED, METAL_TYPES, percent, type PuzzleArray, type PuzzleDefinition } from "../../puzzles/definition.js";
import type { Grade } from "../../puzzles/grade.js";
import { indicesOf } from "../../puzzles/mistake.js";
import type { Puzzle } from "../../puzzles/puzzle.js";
import { formatShape } from "../../graph/shape.js";
import { accessLegend, nameOfThread, paintMarks } from "./access-map.js";
import { drawFindings, outcome } from "./check.js";
import { drawMistake } from "./mistake.js";
import { drawAccesses, formatExtent } from "./trace.js";
import { bold, card, code, FAINT, fold, note, prose, sideBySide, spoiler, tag } from "../core/html.js";
import { table } from "../core/table.js";

const MOST_SIDE = 64;

function describeGrid({ threads, threadgroups, threadgroup }: PuzzleDefinition["grid"]): string {
  const extent = (size: number | readonly number[]): string => formatExtent([size].flat());
  if (threads !== undefined) return `${extent(threads)} threads`;
  const groups = `${extent(threadgroups)} threadgroup${extent(threadgroups) === "1" ? "" : "s"}`;
  return threadgroup === undefined ? groups : `${groups} of ${extent(threadgroup)} threads`;
}

export function drawPuzzle({ definition, arrays }: Puzzle): Record<string, string> {
  const { title, task, hint, constants = {}, grid, budget = {} } = definition;
  const declare = ({ name, dtype, shape }: PuzzleArray): string =>
    `\`${name}\` ${METAL_TYPES[dtype]} ${formatShape(shape)}`;
  const given = [
    ...arrays.filter(({ isOutput }) => !isOutput).map(declare),
    ...Object.entries(constants).map(([name, value]) => `\`${name}\` = ${JSON.stringify(value)}`),
  ];
  const limits = Object.entries(budget).map(([kind, limit]) =>
    kind === "coalescing" ? `coalescing ≥ ${percent(limit)}%` : `${COUNTED[kind as keyof typeof COUNTED]} ≤ ${limit}`,
  );
  const facts = Object.entries({
    given: given.join(", "),
    write: arrays
      .filter(({ isOutput }) => isOutput)
      .map(declare)
      .join(", "),
    grid: describeGrid(grid),
    "each thread": limits.join(", "),
  }).filter(([, text]) => text);
  const body = [
    tag("div", "margin-bottom:6px;max-width:760px", prose(task)),
    table(
      [],
      facts.map(([name, text]) => [tag("span", FAINT, name), prose(text)]),
    ),
    hint ? spoiler("Hint", prose(hint)) : "",
  ];
  return {
    "text/html": card([bold(title)], body.join("")),
    "text/plain": [title, task, ...facts.map((pair) => pair.join(": "))].join("\n"),
  };
}

/** Each array in its own shape, with what one thread touched, and more faintly what its threadgroup did. */
function followThread(trace: Trace, arrays: readonly PuzzleArray[], culprit: number | undefined): string {
  const { accesses, memories } = trace;
  if (accesses.length === 0 || trace.threads[1] === 1) return "";
  // Picks a thread off the diagonal, so that its row and its column cannot be confused.
  const threads = [...new Set(accesses.map(({ thread }) => thread))].sort((a, b) => a - b);
  const isOffDiagonal = (thread: number): boolean => thread % trace.threads[0] > Math.floor(thread / trace.threads[0]);
  const chosen = culprit ?? threads.slice(Math.floor(threads.length / 3)).find(isOffDiagonal) ?? threads[0];
  const { group } = accesses.find(({ thread }) => thread === chosen)!;
  const pictures = arrays.flatMap(({ name, shape }) => {
    const [columns = 1, rows = 1] = shape.toReversed();
    if (shape.length > 2 || Math.max(rows, columns) > MOST_SIDE) return [];
    const marks = accesses
      .filter((access) => access.group === group && memories[access.memory].name === name)
      .flatMap((access) =>
        indicesOf(trace, access).map((index) => ({
          x: index % columns,
          y: Math.floor(index / columns),
          kind: access.kind,
          isFaint: access.thread !== chosen,
        })),
      );
    const zoom = Math.min(Math.max(Math.floor(112 / Math.max(rows, columns)), 5), 14);
    const picture = paintMarks(
      marks,
      { first: 0, count: columns, zoom },
      { first: 0, count: rows, zoom },
      `What was touched in ${name}`,
    );
    return [tag("div", "", [code(name), picture])];
  });
  return fold(
    `thread ${nameOfThread(trace, chosen)}, and faintly its threadgroup`,
    tag("div", "margin-bottom:10px", sideBySide(pictures)),
    true,
  );
}

export function drawGrade({ title, ok, verdicts, check, trace, arrays, mistake }: Grade): Record<string, string> {
  const rows = verdicts.map(({ name, ok, detail }) => [
    outcome(ok, name),
    tag("div", "max-width:760px", prose(detail)),
  ]);
  const legend = tag("div", "display:flex;column-gap:12px;font-size:12px;margin:10px 0 4px", accessLegend(trace));
  const pattern =
    trace.accesses.length > 0
      ? legend + followThread(trace, arrays, mistake?.history?.store?.thread) + drawAccesses(trace)
      : "";
  const compared = mistake ? drawMistake(mistake, arrays, trace) : "";
  // A kernel that is still empty has made no mistake to point at.
  const answers = compared && trace.accesses.length === 0 ? fold("An example", compared) : compared;
  const hint =
    mistake && trace.accesses.length > 0
      ? note("To see each line's values, add .debug() after grade(…). Each grade draws new inputs.")
      : "";
  const body = table([], rows) + answers + hint + drawFindings(check.findings) + pattern;
  return { "text/html": card([bold(title), outcome(ok, ok ? "solved" : "not solved yet")], body) };
}

import type { Line } from "../translate/edits.js";
import type { Specialization, Translation } from "../translate/translation.js";
import { instrument } from "./instrument.js";
import type { Outline } from "./outline.js";

/** One kernel for `kernel.debug`, with what the numbers in its logs stand for. */
export function translateRecorded(
  translation: Translation,
  specialization: Specialization,
): { lines: Line[]; outline: Outline } {
  const { kernel, constants } = specialization;
  const { program } = translation["shader"];
  const edits = translation["withConstants"](constants);
  const dropped = [...translation["omitted"]];
  const used = program.declarations.filter(
    (each) =>
      translation["isUsedBy"](kernel, each) &&
      !dropped.some(({ start, end }) => start <= each.start && each.start < end),
  );
  const outline = instrument(program, edits, used);
  return { lines: translation["withEntry"](specialization, edits, "fibers"), outline };
}

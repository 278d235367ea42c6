const NODES_FRAME = "at (?:[^\\n\\\\()]+ \\()?node:[\\w/]+:\\d+:\\d+\\)?";

const PLACES = [
  // Node's own frames: in a stack, in one that `inspect` has quoted, and in JSON
  `^[ ']*${NODES_FRAME}(?:\\\\n' \\+)?\\n`,
  ` +${NODES_FRAME}\\\\n`,
  // A frame's folder, the version of a reloaded file, and a cell's count
  "(?=/|file:///)(?<=\\bat (?:[^\\n()]{1,200} \\()?)(?:file://)?/[^\\n:]*/(?=[^\\n/:]+:\\d+:\\d+)",
  "\\?version=\\d+(?=:\\d+:\\d+)",
  "(?<=\\bIn \\[)[\\d ]+(?=\\]:\\d+)",
].join("|");
const PLACE = new RegExp(PLACES, "gm");

/** Leaves out what a stack trace has that depends on where the notebook is, and on what ran before. */
export function withoutPlaces(text: string): string {
  return /:\d+:\d/.test(text) ? text.replace(PLACE, "") : text;
}

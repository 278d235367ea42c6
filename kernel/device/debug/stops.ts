// A debugger steps by lines, and a recording has statements.
import type { Outline, Site } from "../../msl/debug/outline.js";
import type { SourceFile } from "../../msl/token.js";
import { placeOf } from "./places.js";
import type { Visit } from "./visits.js";

/** The threads come to a line, or start another round of a loop that is all on one line. */
export interface Stop {
  /** The statements that then run on it, in that call. */
  readonly visits: Visit[];
  /** The stop before it in the same call. */
  readonly previous: Stop | undefined;
}

export function stopsOf(started: readonly Visit[]): Stop[] {
  const stops: Stop[] = [];
  const byDepth: (Stop | undefined)[] = [];
  for (const visit of started) {
    const { site, depth } = visit;
    const previous = byDepth[depth];
    const staysOn = ({ visits }: Stop): boolean =>
      placeOf(visits[0].site.token).line === placeOf(site.token).line && visits.every((each) => each.site !== site);
    if (site.kind === "entry") byDepth[depth] = undefined;
    else if (previous && staysOn(previous)) previous.visits.push(visit);
    else stops.push((byDepth[depth] = { visits: [visit], previous }));
  }
  return stops;
}

/**
 * The statements that a breakpoint stands for: those that start on its line, or else the one that runs over it, or else
 * those of the next line in its function.
 */
export function sitesAt({ sites }: Pick<Outline, "sites">, file: SourceFile, line: number): Site[] {
  const lineOf = ({ token }: Site): number => placeOf(token).line;
  const near = sites.filter(
    ({ kind, token, routine: { first, last } }) =>
      kind !== "entry" && token.file === file && placeOf(first).line <= line && line <= placeOf(last).line,
  );
  const own = near.filter((site) => lineOf(site) === line);
  const spanning = near.filter((site) => lineOf(site) < line && line <= placeOf(site.last).line);
  const next = Math.min(...near.map(lineOf).filter((each) => each > line));
  return [own, spanning].find(({ length }) => length > 0) ?? near.filter((site) => lineOf(site) === next);
}

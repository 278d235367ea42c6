import type { Json } from "../../base/json.js";

/** History is not kept across restarts, so there is one session. */
const SESSION = 1;

interface HistoryEntry {
  count: number;
  code: string;
  output: string | null;
}

export class History {
  readonly #entries: HistoryEntry[] = [];

  add(count: number, code: string, output: string | undefined): void {
    this.#entries.push({ count, code, output: output ?? null });
  }

  query(request: Json): unknown[] {
    return this.#select(request).map(({ count, code, output }) => [
      SESSION,
      count,
      request.output ? [code, output] : code,
    ]);
  }

  #select({ hist_access_type: access, session, start, stop, n, pattern, unique }: Json): HistoryEntry[] {
    const last = (entries: HistoryEntry[]): HistoryEntry[] =>
      typeof n === "number" ? entries.slice(Math.max(entries.length - n, 0)) : entries;
    switch (access) {
      case "tail":
        return last(this.#entries);
      case "range":
        if (session && session !== SESSION) return [];
        return this.#entries.filter(({ count }) => count >= Number(start ?? 0) && (!stop || count < Number(stop)));
      case "search": {
        const found = this.#entries.filter(({ code }) => matchesGlob([...code], [...String(pattern ?? "*")]));
        if (!unique) return last(found);
        const latest = new Map(found.map((entry) => [entry.code, entry]));
        return last(found.filter((entry) => latest.get(entry.code) === entry));
      }
      default:
        throw new TypeError(`hist_access_type is "${access}", not "tail", "range" or "search"`);
    }
  }
}

/** `*` and `?`. Going back only to the last star avoids a regular expression's exponential cases. */
function matchesGlob(text: string[], pattern: string[]): boolean {
  let [at, next, star, resume] = [0, 0, -1, 0];
  while (at < text.length) {
    if (pattern[next] === "*") [star, resume] = [next++, at];
    else if (pattern[next] === "?" || pattern[next] === text[at]) [at, next] = [at + 1, next + 1];
    else if (star >= 0) [at, next] = [++resume, star + 1];
    else return false;
  }
  return pattern.slice(next).every((character) => character === "*");
}

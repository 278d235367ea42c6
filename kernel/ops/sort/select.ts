import type { Value } from "../../graph/value.js";
import { includeRanking, ON_A_ROW, overCandidates, passSummarized, runOnRows } from "./ranking.js";
import { Shader } from "../../graph/shaders/shader.js";
import { rowsOf, summarize } from "./summaries.js";

/** Up to here, each winner counts those before it, which is quicker than a sort. */
const MAX_COUNTED = 512;

const BODY = `${ON_A_ROW}
  shortlist(row, w, bound_of_first(row, w, extremes, p.k, last_place(row, ~0u)), 0);
  ulong cut = find(row, w, ~0ul, 0.0f, ulong(p.k)).last;
  device ulong* winners = out + ulong(group) * p.k;
  if (p.k <= ${MAX_COUNTED} && row.candidates > ${MAX_COUNTED}) shortlist(row, w, cut, 0);
  barrier();
  if (lane == 0) put(&w->listed, 0);
  barrier();
  ${overCandidates(
    "0",
    "cut",
    `uint rank = 0;
    if (p.k > ${MAX_COUNTED}) rank = bump(&w->listed, 1);
    else for (uint other = 0; other < row.candidates; other++) rank += w->list[other] < place ? 1u : 0u;
    winners[rank] = (ulong(key_at(row, place)) << 32) | index_at(row, place);`,
  )}`;

/** The places of the k greatest of each row, whose elements have at most 32 bits. */
export function selectGreatest(value: Value, k: number): { places: Value; sorted: boolean } {
  const rows = rowsOf(value, value.shape.at(-1)!);
  const shader = new Shader(value.device, "select_greatest");
  passSummarized(shader, rows, summarize(rows, false));
  includeRanking(shader, rows);
  const places = shader.result("out", "uint64", value.shape.with(-1, k));
  shader.scalar("k", "uint", k);
  runOnRows(shader, rows, BODY);
  return { places, sorted: k <= MAX_COUNTED };
}

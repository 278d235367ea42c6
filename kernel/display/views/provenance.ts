import { factsOf, type Provenance } from "../../base/provenance/provenance.js";
import { formatCount } from "../../base/numbers.js";
import { bold, card, code, escape, FAINT, fold, note, tag } from "../core/html.js";
import { table } from "../core/table.js";
import { formatBytes } from "../core/units.js";

const FILES_UNFOLDED = 12;
const DIGITS_SHOWN = 12;

const shortened = (hash: string | undefined): string =>
  hash ? tag("span", "white-space:nowrap", code(hash.slice(0, DIGITS_SHOWN)), { title: hash }) : "";

export function drawProvenance(provenance: Provenance): Record<string, string> {
  const { files, otherFiles } = provenance;
  const facts = factsOf(provenance).map(([name, text]) => [tag("span", FAINT, name), escape(text)]);
  const rows = files.map(({ path, bytes, sha256, revision }) => [
    code(path),
    formatBytes(bytes),
    shortened(sha256),
    shortened(revision),
  ]);
  const headings = ["file", "size", "SHA-256", files.some(({ revision }) => revision) ? "revision" : ""];
  const folded = rows.splice(FILES_UNFOLDED);
  const body = [
    table([], facts),
    rows.length > 0 ? tag("div", "margin-top:8px", table(headings, rows, "lr")) : "",
    folded.length > 0 ? fold(`${folded.length} more`, table(headings, folded, "lr")) : "",
    otherFiles ? note(`… and ${formatCount(otherFiles.count)} more, under one hash`) : "",
  ];
  return { "text/html": card([bold("About this run")], body.join("")), "text/plain": String(provenance) };
}

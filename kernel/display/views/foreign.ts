// Draws other packages' tables and figures.

import { foreignTable, hasMethods } from "../../base/tables.js";
import type { Bundle } from "../core/bundle.js";
import { type DomElement, type DomNode, figureOf } from "../core/figures.js";
import { escape, tag } from "../core/html.js";
import { onPaper, svgImage } from "../core/paper.js";
import { AS_IS } from "../core/portable.js";
import { drawTable } from "./records.js";
import { drawVega } from "./vega.js";

const [ELEMENT_NODE, TEXT_NODE] = [1, 3];
const LINE_STYLES: Readonly<Record<string, string>> = {
  H2: "font-size:16px;font-weight:bold",
  H3: "font-size:14px",
  FIGCAPTION: "font-size:12px",
};

/** Makes an image of each SVG, since an untrusted notebook and an export both drop inline SVG and style sheets. */
function figureHtml(node: DomNode): string {
  if (node.nodeType !== ELEMENT_NODE) return node.nodeType === TEXT_NODE ? escape(node.textContent ?? "") : "";
  const element = node as DomElement;
  const name = element.tagName.toUpperCase();
  if (name === "STYLE" || name === "SCRIPT") return "";
  if (name === "SVG") return svgImage(element.outerHTML, element.getAttribute("aria-label") ?? "Figure");
  // Observable Plot's legend, and each entry of it.
  const gap = /-swatches\b/.test(element.getAttribute("class") ?? "") ? 12 : 5;
  const isRow = name !== "FIGURE" && !(name in LINE_STYLES);
  const style = isRow ? `display:flex;flex-wrap:wrap;align-items:center;column-gap:${gap}px;font-size:11px` : "";
  return tag("div", LINE_STYLES[name] ?? style, Array.from(element.childNodes, figureHtml));
}

function drawElement(element: DomElement): Bundle {
  const name = element.tagName.toLowerCase();
  const isFigure = name === "svg" || (name === "figure" && element.querySelector("svg"));
  const drawn = isFigure
    ? { "text/html": onPaper(figureHtml(element)) }
    : { "text/html": element.outerHTML, [AS_IS]: true };
  return { ...drawn, "text/plain": `[${name} element]` };
}

function drawCanvas(url: string): Bundle | undefined {
  const [, type, data] = /^data:(image\/(?:png|jpeg));base64,(.*)/.exec(url) ?? [];
  return type ? { [type]: data, "text/plain": "[canvas]" } : undefined;
}

const MARK =
  "An Observable Plot mark. To draw it, write mark.plot({ document }), where document is " +
  'parseHTML("<html>").document, with import { parseHTML } from "linkedom".';

/** A compound mark, such as a box plot, is an array with a `plot` of its own. */
function isPlotMark(value: unknown): boolean {
  const others = Array.isArray(value) ? [] : ["initialize", "render"];
  return hasMethods<Record<string, unknown>>(value, "plot", ...others);
}

/** Undefined for any other value. */
export function drawForeign(value: unknown): Bundle | Promise<Bundle> | undefined {
  if (isPlotMark(value)) return { "text/plain": MARK };
  if (Array.isArray(value)) return undefined;
  const table = foreignTable(value);
  if (table) return drawTable(table);
  const figure = figureOf(value);
  if (figure?.type === "element") return drawElement(figure.element);
  return figure?.type === "canvas" ? drawCanvas(figure.url) : figure && drawVega(figure);
}

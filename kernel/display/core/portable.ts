// nbconvert prefers text/html to any picture, and its sanitiser prints `img`, `th` and `details` as markup and drops all
// styles. So HTML that needs those goes under a type of its own, beside a form that survives.

import { VIEW } from "../../base/views.js";
import type { Bundle } from "./bundle.js";

/** Leaves out the folds that are closed, and makes plain sections of the rest. */
export function withoutClosedFolds(html: string): string {
  const isOpen: boolean[] = [];
  const shown = html.split(/(<\/?details[^>]*>)/).filter((part) => {
    if (part.startsWith("<details")) isOpen.push(part.includes(' open="'));
    const isShown = isOpen.every(Boolean);
    if (part === "</details>") isOpen.pop();
    return isShown;
  });
  return unfolded(shown.join(""));
}

/** A spoiler stays out of sight until it is scrolled to. */
function unfolded(html: string): string {
  return html
    .replace(
      /<details[^>]* class="spoiler"><summary[^>]*>([^<]*)<\/summary>/g,
      '<div style="margin-top:6px;height:22px;overflow-y:scroll"><div style="height:22px">$1 (scroll to read)</div>',
    )
    .replace(/<summary[^>]*>/g, '<div style="font-size:12px">')
    .replace(/<(\/?)(?:details|summary)/g, "<$1div");
}

/** Marks a bundle whose HTML is not ours, and so is left for a browser to draw. */
export const AS_IS: unique symbol = Symbol("metalbook.asIs");

/** One of Metalbook's own drawings, in the forms that it is sent in. */
export function portable(bundle: Bundle): Bundle {
  const { "text/html": html, "image/png": _, ...rest } = bundle;
  if (typeof html !== "string" || AS_IS in bundle) return bundle;
  if (/<img |<div class="graphic">/.test(withoutClosedFolds(html))) return { ...rest, [VIEW]: html };
  if (!html.includes("<details")) return bundle;
  return { ...rest, [VIEW]: html, "text/html": unfolded(html).replace(/<img [^>]* alt="([^"]*)">/g, "$1") };
}

/** Undoes `portable`, for a bundle that goes inside something other than a cell's output. */
export function asHtml({ [VIEW]: view, ...bundle }: Bundle): Bundle {
  return view === undefined ? bundle : { ...bundle, "text/html": view };
}

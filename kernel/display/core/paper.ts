// Other packages' SVG, which is drawn for a white page, and so gets one in any theme.

import { FONT, image, tag } from "./html.js";

const OPENING_TAG = /<[\w:-]+(?:\s+[\w:-]+(?:="[^"]*")?)*\s*\/?>/g;

export function onPaper(html: string): string {
  return tag("div", `${FONT};display:inline-block;background:#ffffff;color:#111111;padding:6px`, html);
}

/** Markup from an HTML document, as a file of its own. */
function standalone(svg: string): string {
  const namespaces = Object.entries({ xmlns: "2000/svg", "xmlns:xlink": "1999/xlink" })
    .filter(([name]) => !new RegExp(`^<svg[^>]* ${name}=`).test(svg))
    .map(([name, address]) => ` ${name}="http://www.w3.org/${address}"`);
  // HTML has more entities than XML, and lets an attribute hold "<" and a bare "&".
  const mendValue = (value: string): string => value.replace(/&(?!#?\w+;)/g, "&amp;").replaceAll("<", "&lt;");
  return svg
    .replace(OPENING_TAG, (opening) => opening.replace(/"[^"]*"/g, mendValue))
    .replaceAll("&nbsp;", "&#160;")
    .replace(/[^\P{Cc}\t\n\r]/gu, " ")
    .replace("<svg", `<svg${namespaces.join("")}`);
}

export function svgImage(svg: string, alt: string): string {
  const [opening = ""] = svg.match(new RegExp(OPENING_TAG.source)) ?? [];
  const attribute = (name: string): string | undefined => new RegExp(`\\s${name}="([^"]*?)(px)?"`).exec(opening)?.[1];
  const box = (attribute("viewBox") ?? "0 0 300 150").split(/[\s,]+/).map(Number);
  const [width, height] = ["width", "height"].map((side, at) => Number(attribute(side)) || box[2 + at]);
  return image({ type: "image/svg+xml", bytes: Buffer.from(standalone(svg)), width, height, alt });
}

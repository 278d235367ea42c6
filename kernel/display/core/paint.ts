// Paints a view's HTML as a PNG. It runs on the socket thread, so a cell does not wait for it.

import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { crc32 } from "node:zlib";
import { type MeasuredNode, Renderer } from "@takumi-rs/core";
import { fromHtml } from "@takumi-rs/helpers/html";
import type { Json } from "../../base/json.js";
import { type Painted, VIEW } from "../../base/views.js";
import { INK } from "./colors.js";
import { withoutClosedFolds } from "./portable.js";

/** Where a view's lines wrap, in CSS pixels. */
const PAGE_WIDTH = 1000;
const PAGE = "color:#333;background:#fff;padding:4px 8px";
/** In CSS pixels. A picture up to the first size is painted twice as fine, to be sharp on dense screens. */
const [MOST_SHARP_AREA, MOST_AREA] = [2e6, 2 ** 26];
/** Past DejaVu's scripts and symbols. */
const RARE_LETTERS = /[^ -\u06ff\u1e00-\u22ff↵⇥␣─-◿✓✗]/u;

const renderer = new Renderer({ cacheMaxBytes: 0 });

/** The fonts come with Metalbook, so a picture looks the same on any machine, even one with no fonts. */
async function register(files: Record<string, "sans-serif" | "monospace" | undefined>): Promise<void> {
  const { resolve } = createRequire(import.meta.url);
  for (const [file, generic] of Object.entries(files))
    await renderer.registerFont({ data: await readFile(resolve(file)), generic });
}

const commonFonts = register({
  "dejavu-fonts-ttf/ttf/DejaVuSans.ttf": "sans-serif",
  "dejavu-fonts-ttf/ttf/DejaVuSans-Bold.ttf": "sans-serif",
  "dejavu-fonts-ttf/ttf/DejaVuSansMono.ttf": "monospace",
  "dejavu-fonts-ttf/ttf/DejaVuSansMono-Bold.ttf": "monospace",
});
let rareFonts: Promise<void> | undefined;

/** The HTML, and the source of each SVG image in it. */
function sourcesOf(html: string): string[] {
  const drawings = html.matchAll(/svg\+xml;base64,([^"]+)/g);
  return [html, ...Array.from(drawings, ([, data]) => Buffer.from(data, "base64").toString())];
}

/** These take longer to load than a picture takes to paint, so they wait until some text needs them. */
async function loadFontsFor(html: string): Promise<void> {
  await commonFonts;
  if (!sourcesOf(html).some((text) => RARE_LETTERS.test(text.replace(/\s/g, "")))) return;
  await (rareFonts ??= register({
    "@fontsource/noto-emoji/files/noto-emoji-emoji-400-normal.woff2": undefined,
    "@fontsource/unifont/files/unifont-latin-400-normal.woff2": undefined,
  }));
}

/** How far right a box and all within it reach. A wide chart overflows the page. */
function reachOf({ transform, width, children }: MeasuredNode): number {
  return children.reduce((most, child) => Math.max(most, reachOf(child)), transform[4] + width);
}

/** Adds a pHYs chunk after the header. TeX sizes a picture by it. */
function withDensity(png: Buffer, dotsPerInch: number): Buffer {
  const chunk = Buffer.alloc(21);
  chunk.writeUInt32BE(9);
  chunk.write("pHYs", 4);
  for (const at of [8, 12]) chunk.writeUInt32BE(Math.round(dotsPerInch / 0.0254), at);
  chunk[16] = 1;
  chunk.writeUInt32BE(crc32(chunk.subarray(4, 17)), 17);
  return Buffer.concat([png.subarray(0, 33), chunk, png.subarray(33)]);
}

/** Whether a view is mostly text, which is better as HTML where that can be drawn. */
const isPage = (html: string): boolean => /<table|<details|<div class="graphic">/.test(html);

/**
 * The width and height are in CSS pixels. A chart lets the notebook's background through. A page is on white, since no
 * one ink can be read over its tints in both themes.
 */
async function paint(html: string): Promise<{ png: Buffer; width: number; height: number }> {
  // Nothing scrolls in a picture. Faint text would be too faint in a chart's ink, and takes ten times as long to paint.
  const shown = withoutClosedFolds(html).replace(/<\w+ style="[^"]*"/g, (tag) =>
    tag.replace(/(opacity:[\d.]+|overflow(-[xy])?:auto);?/g, ""),
  );
  await loadFontsFor(shown);
  const style = `${isPage(html) ? PAGE : `color:${INK}`};max-width:${PAGE_WIDTH}px;image-rendering:pixelated`;
  const { node } = fromHtml(`<div style="${style}">${shown}</div>`);
  const box = await renderer.measure(node);
  const [width, height] = [reachOf(box), box.height].map(Math.ceil);
  if (width * height > MOST_AREA) throw new RangeError(`${width} × ${height} pixels are too many to paint`);
  const ratio = width * height > MOST_SHARP_AREA ? 1 : 2;
  const png = await renderer.render(node, { width: width * ratio, height: height * ratio, devicePixelRatio: ratio });
  return { png: withDensity(png, 96 * ratio), width, height };
}

function altOf(html: string): string {
  const alts = new Set(Array.from(html.matchAll(/<img [^>]* alt="([^"]*)"/g), ([, alt]) => alt));
  return [...alts].join(". ").replace(/&#(\d+);/g, (_, code: string) => String.fromCharCode(Number(code)));
}

/** An output with its view painted. A page keeps its view too. */
export async function withPicture(output: Json): Promise<Json> {
  const { data, metadata } = output as { data: Json; metadata: { metalbook?: Json } };
  const { [VIEW]: view, ...others } = data as Record<string, string>;
  const { png, ...size } = await paint(view);
  const hasPixels = sourcesOf(view).some((source) => /data:image\/(?!svg)/.test(source));
  const painted: Painted = isPage(view) ? "page" : hasPixels ? "pixels" : "lines";
  return {
    ...output,
    data: { ...(painted === "page" ? data : others), "image/png": png.toString("base64") },
    metadata: {
      ...metadata,
      "image/png": painted === "page" ? size : { ...size, alt: altOf(view) },
      metalbook: { ...metadata.metalbook, painted },
    },
  };
}

// Paints a view's HTML as a PNG. It runs on the socket thread, so a cell does not wait for it.

import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { crc32 } from "node:zlib";
import { type MeasuredNode, Renderer } from "@takumi-rs/core";
import { fromHtml } from "@takumi-rs/helpers/html";
import type { Json } from "../../base/json.js";
import { VIEW } from "../../base/views.js";
import { withoutClosedFolds } from "./portable.js";

/** On white, since no one ink can be read in both a light and a dark theme. */
const PAGE = "color:#333;background:#fff;padding:4px 8px;max-width:1000px;image-rendering:pixelated";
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

/** These take longer to load than a picture takes to paint, so they wait until some text needs them. */
async function loadFontsFor(html: string): Promise<void> {
  await commonFonts;
  const drawings = Array.from(html.matchAll(/svg\+xml;base64,([^"]+)/g), ([, data]) => Buffer.from(data, "base64"));
  if (![html, ...drawings].some((text) => RARE_LETTERS.test(String(text).replace(/\s/g, "")))) return;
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

/** The width and height are in CSS pixels. */
async function paint(html: string): Promise<{ png: Buffer; width: number; height: number }> {
  // Nothing scrolls in a picture. Faint text takes ten times as long to paint.
  const shown = withoutClosedFolds(html).replace(/<\w+ style="[^"]*"/g, (tag) =>
    tag.replace(/(opacity:[\d.]+|overflow(-[xy])?:auto);?/g, ""),
  );
  await loadFontsFor(shown);
  const { node } = fromHtml(`<div style="${PAGE}">${shown}</div>`);
  const box = await renderer.measure(node);
  const [width, height] = [reachOf(box), box.height].map(Math.ceil);
  if (width * height > MOST_AREA) throw new RangeError(`${width} × ${height} pixels are too many to paint`);
  const ratio = width * height > MOST_SHARP_AREA ? 1 : 2;
  const png = await renderer.render(node, { width: width * ratio, height: height * ratio, devicePixelRatio: ratio });
  return { png: withDensity(png, 96 * ratio), width, height };
}

/** An output with a PNG of its view. */
export async function withPicture(output: Json): Promise<Json> {
  const { data, metadata } = output as { data: Json; metadata: { metalbook?: Json } };
  const { png, ...size } = await paint(data[VIEW] as string);
  return {
    ...output,
    data: { ...data, "image/png": png.toString("base64") },
    metadata: { ...metadata, "image/png": size, metalbook: { ...metadata.metalbook, painted: true } },
  };
}

// An untrusted notebook keeps only inline styles, with hex and comma-form rgba() colours. So text inherits its colour,
// and fills are translucent, which suits light and dark themes alike.

export const FONT = "font-family:system-ui,sans-serif;font-size:13px;line-height:1.5";
export const MONO = "font-family:ui-monospace,Menlo,Consolas,monospace";
export const FAINT = "opacity:0.68";
export const SMALL = `font-size:11px;${FAINT}`;
export const GREY = "rgba(128,128,128,0.16)";
/** Front ends stripe and rule any table that does not say otherwise. */
export const BARE = "background:transparent;border:none";

export function escape(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** `content` is HTML; the attributes are text. */
export function tag(
  name: string,
  style: string,
  content: string | string[] = "",
  attributes: Record<string, string | number> = {},
): string {
  const all = Object.entries(style ? { style, ...attributes } : attributes);
  const opening = `<${name}${all.map(([key, value]) => ` ${key}="${escape(String(value))}"`).join("")}>`;
  return name === "img" ? opening : `${opening}${[content].flat().join("")}</${name}>`;
}

export function chip(text: string, fill: string = GREY): string {
  return tag("span", `background:${fill};border-radius:4px;padding:1px 7px;white-space:nowrap`, escape(text));
}

/** A named figure, such as "mean 0.5". */
export function figure(name: string, value: string): string {
  return tag("span", "white-space:nowrap", `${tag("span", FAINT, escape(name))} ${escape(value)}`);
}

/** A line of items, above a display's body. */
export function card(heading: string[], body: string): string {
  const line = "display:flex;flex-wrap:wrap;align-items:baseline;column-gap:12px;row-gap:2px;margin-bottom:6px";
  return tag("div", `${FONT};padding:2px 0`, [tag("div", line, heading.join(" ")), body]);
}

export function code(text: string): string {
  return tag("span", `${MONO};font-size:12px;white-space:pre-wrap`, escape(text));
}

export function bold(text: string): string {
  return tag("span", "font-weight:bold", escape(text));
}

export function note(text: string): string {
  return tag("div", `${SMALL};margin-top:3px`, escape(text));
}

/** A patch of colour and its meaning. */
export function swatch(fill: string, text: string): string {
  const patch = `display:inline-block;width:10px;height:10px;border-radius:2px;margin-right:5px;background:${fill}`;
  return tag("span", "white-space:nowrap", tag("span", patch) + escape(text));
}

/** A bar that fills a share of its track. */
export function meter(share: number, fill: string, pixels: number): string {
  const width = Math.round(Math.min(Math.max(share, 0), 1) * pixels);
  const filled = tag("div", `width:${width}px;height:8px;border-radius:4px;background:${fill}`);
  return tag("div", `width:${pixels}px;border-radius:4px;background:${GREY}`, filled);
}

export function sideBySide(parts: readonly string[]): string {
  const style = "display:flex;flex-wrap:wrap;align-items:flex-start;column-gap:28px;row-gap:10px";
  return tag("div", style, [...parts]);
}

/** A section that opens on a click, with no script. */
export function fold(title: string, body: string, open: boolean = false): string {
  const summary = tag("summary", "display:list-item;cursor:pointer;font-size:12px", escape(title));
  return tag("details", "margin-top:6px", [summary, body], open ? { open: "" } : {});
}

/** A fold that must not be read by accident. */
export function spoiler(title: string, body: string): string {
  return fold(title, body).replace(">", ' class="spoiler">');
}

/** Marks HTML that draws with its styles, as a bar chart does, so that it is also sent as a picture. */
export function graphic(html: string): string {
  return tag("div", "", html, { class: "graphic" });
}

/** A table's heading. nbconvert's sanitiser would print a `th` as markup. */
export function headingCell(style: string, content: string, attributes: Record<string, string> = {}): string {
  return tag("td", style, content, { role: "columnheader", ...attributes });
}

export interface Picture {
  readonly type: string;
  readonly bytes: Buffer;
  readonly width: number;
  readonly height: number;
  readonly alt: string;
}

export function image({ type, bytes, width, height, alt }: Picture, style: string = "display:block"): string {
  const src = `data:${type};base64,${bytes.toString("base64")}`;
  return tag("img", `${style};margin:0;max-width:none`, "", { src, width, height, alt });
}

/** An untrusted notebook drops inline SVG, but keeps it as an image. */
export function svgPicture(width: number, height: number, content: string, alt: string): Picture {
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" fill="none">${content}</svg>`;
  return { type: "image/svg+xml", bytes: Buffer.from(svg), width, height, alt };
}

/** Text in which backticks mark code. */
export function prose(text: string): string {
  return text
    .split("`")
    .map((part, index) =>
      index % 2 ? tag("span", `background:${GREY};border-radius:3px;padding:0 3px`, code(part)) : escape(part),
    )
    .join("");
}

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

import { inspect } from "node:util";
import { portable } from "./portable.js";

/** One value in several forms, by MIME type. */
export type Bundle = Record<string, unknown>;

/** Draws the values that it knows, such as tensors. */
export type Drawer = (value: unknown) => Bundle | Promise<Bundle> | undefined;

/** The metadata for an output that shows `value`, by which a later run is compared with this one. */
export type MetadataFor = (value: unknown) => Record<string, unknown>;

/** What displays need of the kernel that they run in. */
export interface Artist {
  readonly draw: Drawer;
  readonly metadataFor: MetadataFor;
}

const DRAWS_ITSELF = Symbol.for("Jupyter.display");
const MIME_TYPE = /^[\w.+-]+\/[\w.+-]+$/;
const JSON_TYPE = /^application\/(.*\+)?json$/;

export function formatValue(value: unknown): string {
  return inspect(value, { depth: 4, breakLength: 100, maxStringLength: 100_000 });
}

export function drawsItself(value: unknown): boolean {
  // Asked first, because a proxy such as a mock or a remote client answers any key.
  if (!(DRAWS_ITSELF in Object(value))) return false;
  const { [DRAWS_ITSELF]: method, [Symbol.toStringTag]: kind } = value as Record<symbol, unknown>;
  // A polars DataFrame is drawn as other tables are. Its own bundle rounds large integers, and does not survive an export.
  return typeof method === "function" && kind !== "DataFrame";
}

/** The bundle that shows a value. It is a promise if the value draws itself asynchronously. */
export function bundleOf(value: unknown, draw: Drawer): Bundle | Promise<Bundle> {
  const complete = (drawn: unknown): Bundle => {
    const bundle = drawn === undefined || drawn === null ? {} : checkBundle(drawn);
    return { ...bundle, "text/plain": bundle["text/plain"] ?? formatValue(value) };
  };
  const isOwn = drawsItself(value);
  const drawn = isOwn ? (value as Record<symbol, () => unknown>)[DRAWS_ITSELF]() : draw(value);
  const finish = (bundle: unknown): Bundle => complete(isOwn ? bundle : portable((bundle ?? {}) as Bundle));
  return drawn instanceof Promise ? drawn.then(finish) : finish(drawn);
}

/** Returns the bundle as the protocol wants it, with bytes in base 64. A malformed one would corrupt the notebook. */
export function checkBundle(bundle: unknown): Bundle {
  if (typeof bundle !== "object" || bundle === null || Array.isArray(bundle)) {
    throw new TypeError(`A MIME bundle is an object such as { "text/html": "…" }, not ${brief(bundle)}`);
  }
  const entries = Object.entries(bundle).filter(([, data]) => data !== undefined);
  return Object.fromEntries(
    entries.map(([type, data]) => {
      if (!MIME_TYPE.test(type)) throw new TypeError(`"${type}" in a MIME bundle is not a MIME type`);
      if (typeof data === "string" || JSON_TYPE.test(type)) return [type, data];
      if (!(data instanceof Uint8Array)) throw new TypeError(`"${type}" must be a string or bytes, not ${brief(data)}`);
      const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
      return [type, bytes.toString(/^text\/|\+xml$/.test(type) ? "utf8" : "base64")];
    }),
  );
}

function brief(value: unknown): string {
  return inspect(value, { depth: 0, maxArrayLength: 3, maxStringLength: 40, breakLength: Infinity });
}

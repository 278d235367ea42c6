// A Vega or Vega-Lite chart: its specification, which JupyterLab draws, and a picture for exports and other front ends.

import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Json } from "../../base/json.js";
import type { Bundle } from "../core/bundle.js";
import type { VegaFigure } from "../core/figures.js";
import { onPaper, svgImage } from "../core/paper.js";

interface Vega {
  parse(spec: Json): unknown;
  View: new (runtime: unknown, options: Json) => { toSVG(): Promise<string>; finalize(): void };
}

interface VegaLite {
  compile(spec: Json): { spec: Json };
}

/** The newest types that JupyterLab draws. It takes a version 6 specification too. */
const MIME_TYPES = { vega: "application/vnd.vega.v5+json", "vega-lite": "application/vnd.vegalite.v5+json" };

/** The user's own copies of these packages, as URLs. Undefined if one is not installed. */
function installed(names: readonly string[]): string[] | undefined {
  const { resolve } = createRequire(join(process.cwd(), "notebook"));
  try {
    return names.map((name) => pathToFileURL(resolve(name)).href);
  } catch {
    return undefined;
  }
}

async function render(given: Json, packages: readonly string[]): Promise<string> {
  const [vega, lite] = (await Promise.all(packages.map((url) => import(url)))) as [Vega, VegaLite?];
  // Vega adds its ids to the rows.
  const spec = structuredClone(given);
  // Showing a value must not fetch anything. Vega only warns when a load fails, and draws an empty chart.
  let needsUrl = false;
  const refuse = (): Promise<never> => ((needsUrl = true), Promise.reject(new Error("not fetched")));
  const sanitize = async (href: string, { context }: Json): Promise<Json> => (context === "href" ? { href } : refuse());
  const options = { renderer: "none", logLevel: 0, loader: { load: refuse, sanitize } };
  const view = new vega.View(vega.parse(lite ? lite.compile(spec).spec : spec), options);
  const svg = await view.toSVG().finally(() => view.finalize());
  if (needsUrl) throw new Error("its data is at a URL");
  return svg;
}

export function drawVega({ type, spec }: VegaFigure): Bundle | Promise<Bundle> {
  const name = `${type === "vega" ? "Vega" : "Vega-Lite"} chart${typeof spec.title === "string" ? ` of ${spec.title}` : ""}`;
  const bundle = (remark: string = ""): Bundle => ({ [MIME_TYPES[type]]: spec, "text/plain": `[${name}${remark}]` });
  const needed = [...new Set(["vega", type])];
  const packages = installed(needed);
  if (!packages) return bundle(`: for a picture of it, %npm install ${needed.join(" ")}`);
  return render(spec, packages).then(
    (svg) => ({ ...bundle(), "text/html": onPaper(svgImage(svg, name)) }),
    (error: Error) => bundle(`, with no picture: ${error.message}`),
  );
}

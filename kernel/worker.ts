// The socket thread: joins the protocol to the parts of the language that must work while a cell is busy.
import { readFileSync } from "node:fs";
import { workerData } from "node:worker_threads";
import { Interrupter } from "./cells/interrupter.js";
import type { LinkSetup } from "./protocol/link.js";
import { serve } from "./protocol/server.js";

export interface WorkerSetup {
  breakSlots: Int32Array;
  folder: string;
}

const { link, extra: setup } = workerData as { link: LinkSetup; extra: WorkerSetup };
const { version, dependencies } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"));

const info = {
  implementation: "metalbook",
  implementation_version: version,
  language_info: {
    name: "typescript",
    version: dependencies.typescript.replace("^", ""),
    mimetype: "text/x.typescript",
    file_extension: ".ts",
    pygments_lexer: "typescript",
    codemirror_mode: "typescript",
  },
  banner: `Metalbook ${version}: TypeScript and Metal shaders on Node ${process.version}`,
  help_links: [{ text: "TypeScript", url: "https://www.typescriptlang.org/docs/" }],
};

await serve(link, () => {
  const interrupter = new Interrupter(setup.breakSlots);
  return {
    info,
    complete: async (_code, cursor) => ({ start: cursor, end: cursor, matches: [] }),
    inspect: async () => undefined,
    debug: () => Promise.reject(new Error("This kernel has no debugger")),
    breakIn: (handled, onStuck) => interrupter.breakIn(handled, onStuck),
  };
});

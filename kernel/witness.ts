// What the kernel tells about a run, so that `metalbook run` can repeat it and compare the two.
import { Fingerprinter } from "./display/fingerprint.js";
import type { Library } from "./library.js";
import type { Comms } from "./protocol/comms.js";
import type { Json } from "./protocol/link.js";
import { type OutputNotes, type Report, RUNNER_TARGET } from "./provenance/fingerprint.js";

const PRINTERS = ["log", "info", "debug", "warn", "error", "dir", "table"] as const;

/** A kernel cannot write to the notebook's metadata, so each output that has metadata of its own takes the provenance. */
export function withProvenance(content: Json, library: Library): Json {
  const metadata = content.metadata as { metalbook?: OutputNotes } | undefined;
  if (!metadata || !library.queuedWork) return content;
  const provenance = JSON.stringify(library.provenance.briefProvenance());
  return { ...content, metadata: { ...metadata, metalbook: { ...metadata.metalbook, provenance } } };
}

export function serveRunner(comms: Comms, library: Library): void {
  comms.registerTarget(RUNNER_TARGET, (comm) => {
    // Printed text has no metadata, and shows only the corners of a large tensor.
    let printed = new Fingerprinter(library.essence, true);
    for (const name of PRINTERS) {
      const print = console[name] as (...values: unknown[]) => void;
      console[name] = (...values: unknown[]): void => {
        print(...values);
        for (const value of values) if (typeof value === "object") printed.add(value);
      };
    }
    comm.onMessage = ({ data }) => {
      // Sooner, this would choose the default device before the notebook could.
      if (data.isLast) library.findDevice();
      const report: Report = { provenance: new library.provenance.Provenance(), printed: printed.finish() };
      printed = new Fingerprinter(library.essence, true);
      comm.send({ ...report });
    };
  });
}

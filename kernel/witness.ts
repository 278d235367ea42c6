// What the kernel tells about a run, so that `metalbook run` can repeat it and compare the two.
import { Fingerprinter } from "./display/fingerprint.js";
import type { Library } from "./library.js";
import type { Comms } from "./protocol/comms.js";
import type { Json } from "./protocol/link.js";
import { hashOf, type OutputNotes, type Report, RUNNER_TARGET } from "./provenance/fingerprint.js";

const PRINTERS = ["log", "info", "debug", "warn", "error", "dir", "table"] as const;

/** Completes the notes of a message that is an output with metadata. */
export function withNotes(content: Json, library: Library): Json {
  const { data, metadata } = content as { data?: Json; metadata?: { metalbook?: OutputNotes } };
  if (!data || !metadata || !(metadata.metalbook || library.queuedWork)) return content;
  const metalbook: OutputNotes = {
    ...metadata.metalbook,
    textHash: metadata.metalbook?.fingerprint && hashOf(String(data["text/plain"])),
    provenance: library.queuedWork && JSON.stringify(library.provenance.briefProvenance()),
  };
  return { ...content, metadata: { ...metadata, metalbook } };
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

import { plainDataOf } from "../notebook/fingerprint/plain-data.js";
import { Fingerprinter } from "../notebook/fingerprint/fingerprinter.js";
import { tensor } from "../index.js";
import { type Fingerprint, recording } from "../notebook/fingerprint/format.js";
import { loadAsSaved } from "../io/load.js";

/** Of the values in a file that `tensor.save` wrote. */
export async function fingerprintFile(path: string): Promise<Fingerprint> {
  recording.isChecking = true;
  const contents = await (/\.(?:png|jpe?g)$/i.test(path) ? tensor.fromImage(path) : loadAsSaved(path));
  return JSON.parse(new Fingerprinter(plainDataOf).add(contents).finish()!) as Fingerprint;
}

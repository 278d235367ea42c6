import { essenceOf } from "../display/essence.js";
import { Fingerprinter } from "../display/fingerprinter.js";
import { tensor } from "../index.js";
import { type Fingerprint, recording } from "../provenance/fingerprint.js";

/** Of the values in a file that `tensor.save` wrote. */
export async function fingerprintFile(path: string): Promise<Fingerprint> {
  recording.isChecking = true;
  const contents = await (/\.(?:png|jpe?g)$/i.test(path) ? tensor.fromImage(path) : tensor.load(path));
  return JSON.parse(new Fingerprinter(essenceOf).add(contents).finish()!) as Fingerprint;
}

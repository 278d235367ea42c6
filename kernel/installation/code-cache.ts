import * as fs from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

/**
 * A folder of the user's cache for code that gets executed, so nobody else may have been able to write to it. If they
 * have, the entries whose names match `ours` are removed.
 */
export function codeCache(name: string, ours: RegExp): string {
  const { METALBOOK_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  try {
    // In a container, the user may have no home.
    const folder = join(METALBOOK_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "metalbook"), name);
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    const { uid, mode } = fs.statSync(folder);
    if (uid !== process.getuid!()) throw new Error(`${folder} belongs to another user`);
    const suspects = mode & 0o022 ? fs.readdirSync(folder).filter((entry) => ours.test(entry)) : [];
    for (const entry of suspects) fs.rmSync(join(folder, entry), { recursive: true, force: true });
    if (mode & 0o077) fs.chmodSync(folder, 0o700);
    return folder;
  } catch (error) {
    throw new Error(
      `Metalbook's cache cannot be used: ${(error as Error).message}. Set METALBOOK_CACHE_DIR to a folder of your own.`,
      { cause: error },
    );
  }
}

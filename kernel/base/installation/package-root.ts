import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const packageRoot: string = fileURLToPath(new URL("../../..", import.meta.url));

/** The folder of the compiled code, with which the URL of each of our scripts begins. */
export const distUrl: string = new URL("../..", import.meta.url).href;

export const packageVersion = (): string => JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8")).version;

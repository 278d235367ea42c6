import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** How the paths of this kernel's temporary projects begin, and of no other's. */
export const WORKSPACE_PREFIX: string = join(tmpdir(), `metalbook-types-${randomUUID()}-`);

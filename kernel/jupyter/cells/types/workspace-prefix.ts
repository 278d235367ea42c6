import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** The prefix of this kernel's temporary projects. It is unique to the process. */
export const WORKSPACE_PREFIX: string = join(tmpdir(), `metalbook-types-${randomUUID()}-`);

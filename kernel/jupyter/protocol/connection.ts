import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";

const CHANNELS = ["shell", "control", "stdin", "iopub", "hb"] as const;
export type Channel = (typeof CHANNELS)[number];

export interface Connection {
  addresses: Record<Channel, string>;
  /** The descriptors of the sockets that native/listen has opened already, by address. */
  listeners: Record<string, string>;
  key: string;
  hash: string;
}

/** Reads the file in which Jupyter tells a kernel where to listen and how to sign. */
export function readConnection(path: string): Connection {
  const file = JSON.parse(readFileSync(path, "utf8")) as Record<string, unknown>;
  const { transport = "tcp", ip, key, signature_scheme: scheme = "hmac-sha256" } = file;
  if (transport !== "tcp" && transport !== "ipc") throw new Error(`transport is "${transport}", not "tcp" or "ipc"`);
  if (typeof ip !== "string") throw new Error("ip is missing");
  // An empty key turns signing off on purpose. A missing one must not.
  if (typeof key !== "string") throw new Error("key is missing");
  const hash = String(scheme).replace(/^hmac-/, "");
  createHmac(hash, key);

  const addresses = CHANNELS.map((channel) => {
    const port = file[`${channel}_port`];
    if (!Number.isInteger(port)) throw new Error(`${channel}_port is not a whole number`);
    return [channel, transport === "tcp" ? `tcp://${ip}:${port}` : `ipc://${ip}-${port}`];
  });
  const listeners = Object.fromEntries(new URLSearchParams(process.env.METALBOOK_LISTENERS));
  // A kernel that a cell starts does not have them.
  delete process.env.METALBOOK_LISTENERS;
  return { addresses: Object.fromEntries(addresses), listeners, key, hash };
}

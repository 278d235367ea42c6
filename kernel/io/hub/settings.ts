// The environment variables of huggingface_hub. They are read at each use, since a cell may set them.

import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { expandHome } from "../location.js";

/** A longer timer would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

const isOn = (value: string | undefined): boolean => /^(1|true|yes|on)$/i.test(value ?? "");

export function readIfPresent(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, "utf8").trim() : undefined;
}

function home(): string {
  return process.env.HF_HOME || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface");
}

export function cacheFolder(): string {
  return resolve(expandHome(process.env.HF_HUB_CACHE || process.env.HUGGINGFACE_HUB_CACHE || join(home(), "hub")));
}

export function accessToken(): string | undefined {
  const { HF_HUB_DISABLE_IMPLICIT_TOKEN, HF_TOKEN, HUGGING_FACE_HUB_TOKEN, HF_TOKEN_PATH } = process.env;
  if (isOn(HF_HUB_DISABLE_IMPLICIT_TOKEN)) return undefined;
  const given = (HF_TOKEN || HUGGING_FACE_HUB_TOKEN)?.trim();
  return given || readIfPresent(expandHome(HF_TOKEN_PATH || join(home(), "token"))) || undefined;
}

export function endpoint(): URL {
  const given = process.env.HF_ENDPOINT || "https://huggingface.co";
  if (!/^https?:\/\//i.test(given) || !URL.canParse(given)) {
    throw new Error("HF_ENDPOINT is not an address that starts with https:// or http://");
  }
  return new URL(given);
}

/** The variable that forbids the network, if one does. */
export function offlineSwitch(): string | undefined {
  const name = process.env.HF_HUB_OFFLINE ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
  return isOn(process.env[name]) ? name : undefined;
}

export function timeoutMs(name: "HF_HUB_ETAG_TIMEOUT" | "HF_HUB_DOWNLOAD_TIMEOUT", usualSeconds: number = 10): number {
  const seconds = Number(process.env[name]);
  return Math.min(1000 * (seconds > 0 ? seconds : usualSeconds), MAX_TIMER_MS);
}

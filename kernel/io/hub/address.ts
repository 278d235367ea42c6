import { unescape } from "node:querystring";

export interface HubFile {
  /** As the user wrote it. */
  readonly address: string;
  readonly type: "model" | "dataset" | "space";
  readonly repo: string;
  readonly revision: string;
  readonly path: string;
}

export const COMMIT = /^[0-9a-f]{40}$/;

const TYPE = /^hf:(?:\/\/)?(?:(model|dataset|space)s\/)?/;
/** Only the Hub's own refs may hold a plain slash. In a branch's name it is written %2F. */
const REST = /^([\w.-]+\/[\w.-]+)(?:@(refs\/pr\/\d+|refs\/convert\/[\w.-]+|[^/]+))?\/+([^/].*)$/;

export function parseAddress(address: string): HubFile {
  const [prefix = "", type = "model"] = TYPE.exec(address) ?? [];
  const [, repo, escaped = "main", path] = REST.exec(address.slice(prefix.length)) ?? [];
  const revision = unescape(escaped);
  // All three become paths in the cache.
  if (!prefix || !repo || [repo, revision, path].some((part) => /(^|[/\\])\.\.?($|[/\\])|\0/.test(part))) {
    throw new TypeError(`${address} is not a Hub address. Write hf:owner/repo/file, or hf:owner/repo@revision/file.`);
  }
  return { address, type: type as HubFile["type"], repo, revision, path: path.replace(/\/+/g, "/") };
}

export function urlOf({ type, repo, revision, path }: HubFile, endpoint: URL): URL {
  const root = `${endpoint.href.replace(/\/+$/, "")}/${type === "model" ? "" : `${type}s/`}${repo}`;
  const parts = [revision, ...path.split("/")].map(encodeURIComponent);
  return new URL(`${root}/resolve/${parts.join("/")}`);
}

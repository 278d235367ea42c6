// These agents run on Node's own HTTP client, which an interrupt leaves whole. One that stopped undici inside its
// parser would break every later request.

import type { Agent } from "node:http";

const variable = (name: string): string => (process.env[name] || process.env[name.toUpperCase()] || "").trim();

/** As curl and Python read NO_PROXY: a name stands for its subdomains too. */
function isExempt({ protocol, hostname, port }: URL): boolean {
  const host = hostname.replace(/^\[|\]$/g, "");
  const names = [host, `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`, hostname];
  const entries = variable("no_proxy")
    .toLowerCase()
    .split(/[\s,]+/);
  return entries.some((entry) => {
    const domain = entry.replace(/^\*?\./, "");
    return entry === "*" || (domain !== "" && names.some((name) => `.${name}`.endsWith(`.${domain}`)));
  });
}

/** The proxy that the environment names for this address. */
export function proxyFor(url: URL): URL | undefined {
  const name = [`${url.protocol.slice(0, -1)}_proxy`, "all_proxy"].find(variable);
  if (!name || isExempt(url)) return undefined;
  const address = variable(name).replace(/^(?!\w+:\/\/)/, "http://");
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address);
  // Not quoted, since it may hold a password.
  throw new Error(`${name.toUpperCase()} is not the address of an HTTP or HTTPS proxy, such as http://proxy:3128`);
}

export async function agentFor(url: URL, proxy: URL, signal: AbortSignal): Promise<Agent> {
  if (url.protocol === "https:") return new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, { signal });
  return new (await import("http-proxy-agent")).HttpProxyAgent(proxy, { signal });
}

import { request as plainRequest, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import { request as secureRequest } from "node:https";
import { agentFor, proxyFor } from "./proxy.js";
import { busyError, Transient } from "./retry.js";
import { accessToken, endpoint } from "./settings.js";

export interface Question {
  readonly method: "HEAD" | "GET";
  readonly headers?: OutgoingHttpHeaders;
  /** The longest silence, before the answer or within it. */
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  /** Whether a redirect is itself the answer. */
  readonly stopsAt?: (response: IncomingMessage, from: URL, to: URL) => boolean;
}

const MAX_REDIRECTS = 20;

async function send(url: URL, { method, headers, timeoutMs, signal }: Question): Promise<IncomingMessage> {
  const token = url.origin === endpoint().origin ? accessToken() : undefined;
  const proxy = proxyFor(url);
  const route = proxy ? `${url.host}, through the proxy ${proxy.host},` : url.host;
  const impatience = new AbortController();
  const ending = AbortSignal.any([signal, impatience.signal]);
  const request = (url.protocol === "https:" ? secureRequest : plainRequest)(url, {
    method,
    headers: {
      "user-agent": "metalbook",
      "accept-encoding": "identity",
      ...(token && { authorization: `Bearer ${token}` }),
      ...headers,
    },
    agent: proxy && (await agentFor(url, proxy, ending)),
    signal: ending,
  });
  const silence = (): Error => new Transient(`${route} sent nothing for ${timeoutMs / 1000} s`);
  let timer: NodeJS.Timeout;
  return new Promise<IncomingMessage>((resolve, reject) => {
    const giveUp = (error: Error): void => {
      reject(error);
      impatience.abort();
    };
    const refusedByProxy = (response: IncomingMessage): void => {
      const name = `the proxy ${proxy?.host ?? "on the way"}`;
      const advice = response.statusCode === 407 ? ". It wants a password, as in http://user:password@proxy:3128" : "";
      giveUp(busyError(name, response) ?? new Error(`${name} answered with status ${response.statusCode}${advice}`));
    };
    timer = setTimeout(() => giveUp(silence()), timeoutMs);
    request.on("proxyConnect", (tunnel: IncomingMessage) => tunnel.statusCode! >= 300 && refusedByProxy(tunnel));
    request.on("error", ({ code = "", message }: NodeJS.ErrnoException) => {
      if (!/CERT|SIGNATURE/.test(code)) return reject(new Transient(`${route} did not answer (${message || code})`));
      const advice = "If your network has its own authority, name its certificate in NODE_EXTRA_CA_CERTS";
      reject(new Error(`the certificate of ${url.host} is not trusted (${message}). ${advice}`));
    });
    request.on("response", (response) => {
      if (response.statusCode === 407) return refusedByProxy(response);
      resolve(response.setTimeout(timeoutMs, () => response.destroy(silence())));
    });
    request.end();
  }).finally(() => clearTimeout(timer));
}

/** Follows redirects. Only the Hub itself, or the mirror that stands for it, is sent the token. */
export async function ask(start: URL, question: Question): Promise<{ url: URL; response: IncomingMessage }> {
  for (let url = start, redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await send(url, question);
    const { statusCode = 0, headers } = response;
    // A HEAD's connection can serve the next request.
    if (question.method === "HEAD") response.resume();
    else if (statusCode >= 300) response.destroy();
    const busy = busyError(url.host, response);
    if (busy) throw busy;
    if (statusCode < 300 || statusCode >= 400 || !headers.location) return { url, response };
    const from = url;
    url = new URL(headers.location, from);
    if (question.stopsAt?.(response, from, url)) return { url, response };
  }
  throw new Error(`${start.host} redirects more than ${MAX_REDIRECTS} times`);
}

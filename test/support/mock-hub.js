// A Hub, its large-file storage and a proxy, on loopback. They answer as the real ones do until a test gives them faults.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

const digest = (algorithm, ...parts) =>
  parts.reduce((hash, part) => hash.update(part), createHash(algorithm)).digest("hex");
export const sha256 = (bytes) => digest("sha256", bytes);
export const gitHash = (bytes) => digest("sha1", `blob ${bytes.length}\0`, bytes);

/** No two parts of it are alike, so a part in the wrong place shows. */
export const counting = (length, from = 0) =>
  Buffer.from(Uint32Array.from({ length: length / 4 }, (_, i) => from + i).buffer);

// A fault takes the place of one answer. `bytes` is what was asked for, and `start` sends the headers that go with it.
export const status = (code, headers) => (response) => response.writeHead(code, headers).end();
export const hangUp = (response) => response.destroy();
export const silence = () => {};
export const dropAfter =
  (count) =>
  (response, { bytes, start }) =>
    start().write(bytes.subarray(0, count), () => response.socket.end());
export const stallAfter =
  (count) =>
  (response, { bytes, start }) =>
    start().write(bytes.subarray(0, count));
export const wrongBytes = (response, { bytes, start }) => start().end(Buffer.alloc(bytes.length));

export class MockHub {
  commit = "c".repeat(40);
  /** By path. One that ends in .bin or .safetensors is in storage. */
  files = { "config.json": Buffer.from('{"layers": 2}'), "sub/w 1.bin": counting(400_000) };
  faults = { HEAD: [], GET: [] };
  obeysRange = true;
  etagOf = (name) => (isLarge(name) ? sha256 : gitHash)(this.files[name]);
  /** Every request, as { to, method, url, headers }. */
  requests = [];
  home = mkdtempSync(join(tmpdir(), "metalbook-hub-"));
  #servers = [];
  #sockets = new Set();

  /** `makeHubServer` may give an HTTPS server. */
  static async start(makeHubServer = createServer) {
    const mock = new MockHub();
    mock.url = await mock.#serve("hub", makeHubServer(), mock.#answerAsHub);
    mock.storageUrl = await mock.#serve("storage", createServer(), mock.#answerAsStorage);
    mock.proxyUrl = await mock.#serve("proxy", createServer().on("connect", mock.#tunnel), mock.#answerAsProxy);
    /** All that a client needs, and nothing of the machine's own settings. */
    mock.env = { HF_HOME: mock.home, HF_ENDPOINT: mock.url };
    return mock;
  }

  stop() {
    this.goDown();
    rmSync(this.home, { recursive: true });
  }

  goDown() {
    for (const server of this.#servers) server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  inRepo(...parts) {
    return join(this.home, "hub/models--org--model", ...parts);
  }

  get leftovers() {
    return readdirSync(this.home, { recursive: true }).filter((name) => /\.(incomplete|turn)$/.test(name));
  }

  /** The distinct values of a header among the requests to one server. */
  sent(to, header) {
    return [...new Set(this.requests.filter((each) => each.to === to).map(({ headers }) => headers[header] ?? null))];
  }

  count(to, method) {
    return this.requests.filter((each) => each.to === to && each.method === method).length;
  }

  async #serve(to, server, answer) {
    server.on("request", (request, response) => {
      this.#record(to, request);
      answer(request, response);
    });
    server.on("connection", (socket) => this.#sockets.add(socket));
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.#servers.push(server);
    return `${"cert" in server ? "https" : "http"}://127.0.0.1:${server.address().port}`;
  }

  #record(to, { method, url, headers }) {
    this.requests.push({ to, method, url, headers });
  }

  #answerAsHub = (request, response) => {
    const { method, url } = request;
    if (method === "HEAD" && this.faults.HEAD.length > 0) return this.faults.HEAD.shift()(response);
    if (url.startsWith("/old/")) return response.writeHead(307, { location: url.replace("old", "org") }).end();
    const name = decodeURIComponent(/\/resolve\/[^/]+\/(.*)/.exec(url)[1]);
    const bytes = this.files[name];
    response.setHeader("x-repo-commit", this.commit);
    if (!bytes) return response.writeHead(404, { "x-error-code": "EntryNotFound" }).end();
    const etag = `"${this.etagOf(name)}"`;
    if (!isLarge(name)) return this.#send(request, response.setHeader("etag", etag), bytes);
    const location = `${this.storageUrl}/${encodeURIComponent(name)}`;
    response.writeHead(302, { "x-linked-etag": etag, "x-linked-size": bytes.length, location }).end();
  };

  #answerAsStorage = (request, response) => {
    const whole = this.files[decodeURIComponent(request.url.slice(1))];
    this.#send(request, response.setHeader("etag", `"${digest("md5", whole)}"`), whole);
  };

  #send({ method, headers }, response, whole) {
    const from = this.obeysRange && headers.range ? Number(/\d+/.exec(headers.range)) : 0;
    if (from > 0 && from >= whole.length) return response.writeHead(416).end();
    const bytes = whole.subarray(from);
    const range = from > 0 && { "content-range": `bytes ${from}-${whole.length - 1}/${whole.length}` };
    const start = () => response.writeHead(range ? 206 : 200, { "content-length": bytes.length, ...range });
    if (method === "GET" && this.faults.GET.length > 0) this.faults.GET.shift()(response, { bytes, start });
    else start().end(bytes);
  }

  #answerAsProxy = ({ method, url, headers }, response) => {
    if (this.proxyRefusal) return response.writeHead(this.proxyRefusal).end();
    const { port, pathname: path } = new URL(url);
    const { "proxy-authorization": _, ...passedOn } = headers;
    forward({ host: "127.0.0.1", port, path, method, headers: passedOn, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    ).end();
  };

  #tunnel = (request, client) => {
    this.#record("proxy", request);
    if (this.proxyRefusal) return client.end(`HTTP/1.1 ${this.proxyRefusal} No\r\n\r\n`);
    const server = connect(Number(request.url.split(":")[1]), "127.0.0.1", () => {
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(server).pipe(client);
    });
    for (const socket of [client, server]) socket.on("error", () => socket.destroy());
  };
}

function isLarge(name) {
  return /\.(bin|safetensors)$/.test(name);
}

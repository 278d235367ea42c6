import { execFile, execFileSync, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect } from "chai";
import { HUB_CASES, LARGE, SMALL } from "../support/hub-cases.js";
import { MockHub, sha256 } from "../support/mock-hub.js";
import { PYTHON } from "../support/notebooks.js";

const DOWNLOAD = `const { download } = await import(${JSON.stringify(import.meta.resolve("#kernel/io/hub.js"))});
console.log(await download(process.argv[1]).catch((error) => error.message));`;

describe("the Hub, with huggingface_hub", () => {
  let hub, client, answers;

  before(() => {
    client = spawn(PYTHON, [fileURLToPath(new URL("hub_client.py", import.meta.url))], {
      stdio: ["pipe", "pipe", "ignore"],
    });
    answers = createInterface(client.stdout)[Symbol.asyncIterator]();
  });
  after(() => client.stdin.end());
  beforeEach(async () => (hub = await MockHub.start()));
  afterEach(() => hub.stop());

  async function theirs(address, variables) {
    client.stdin.write(`${JSON.stringify({ address, env: { ...hub.env, ...variables } })}\n`);
    return JSON.parse((await answers.next()).value);
  }

  async function ours(address, variables) {
    const command = ["--input-type=module", "-e", DOWNLOAD, address];
    return (await promisify(execFile)(process.execPath, command, { env: { ...hub.env, ...variables } })).stdout.trim();
  }

  async function get(address, variables) {
    const path = await theirs(address, variables);
    return path === null ? undefined : readFileSync(path);
  }

  for (const [name, run] of Object.entries(HUB_CASES)) it(`also ${name}`, () => run(hub, get, "1"));

  it("shares the cache both ways", async () => {
    const [request, offline] = ["hf://org/model@refs/pr/1/config.json", { HF_HUB_OFFLINE: "1" }];
    expect(await ours(request)).to.equal(await theirs(request, offline));
    expect(await theirs(LARGE)).to.equal(await ours(LARGE, offline));
    await theirs("hf://org/model/nope");
    expect(await ours("hf://org/model/nope", offline)).to.include("has no file nope");
  });

  it("fetches a file once for several processes", async () => {
    hub.faults.GET = [
      async (response, { bytes, start }) => {
        while (hub.count("hub", "HEAD") < 3) await new Promise((resolve) => setTimeout(resolve, 10));
        start().end(bytes);
      },
    ];
    const paths = await Promise.all([ours(LARGE), ours(LARGE), ours(LARGE)]);
    for (const path of paths) expect(sha256(readFileSync(path))).to.equal(sha256(hub.files["sub/w 1.bin"]));
    expect([hub.count("storage", "GET"), hub.leftovers]).to.deep.equal([1, []]);
  });

  it("tunnels HTTPS through a proxy, which sees no token, and checks the certificate", async () => {
    const subject = ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1"];
    const command = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "cert", ...subject];
    execFileSync("openssl", command, { cwd: hub.home, stdio: "ignore" });
    const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(hub.home, name)));
    const secure = await MockHub.start(() => createServer({ key, cert }));
    try {
      const variables = { HF_ENDPOINT: secure.url, https_proxy: secure.proxyUrl, HF_TOKEN: "secret" };
      expect(await ours(SMALL, variables)).to.match(/not trusted.*NODE_EXTRA_CA_CERTS/);
      const trusting = {
        ...variables,
        NODE_EXTRA_CA_CERTS: join(hub.home, "cert"),
        SSL_CERT_FILE: join(hub.home, "cert"),
      };
      for (const download of [ours, theirs]) {
        secure.requests = [];
        const path = await download(SMALL, { ...trusting, HF_HUB_CACHE: join(hub.home, download.name) });
        expect(readFileSync(path, "utf8")).to.equal('{"layers": 2}');
        expect(secure.sent("proxy", "authorization")).to.deep.equal([null]);
        expect(secure.sent("hub", "authorization")).to.deep.equal(["Bearer secret"]);
      }
    } finally {
      secure.stop();
    }
  });
});

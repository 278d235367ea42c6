import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { listenToDownloads } from "#kernel/tensor/files/download-listener.js";
import { locateFile } from "#kernel/tensor/files/hub.js";
import { rejection } from "../support/tensors.js";

const COMMIT = "c".repeat(40);
const CONTENT = Buffer.alloc(200_000, "weights");
const ETAG = createHash("sha256").update(CONTENT).digest("hex");
const ADDRESS = "hf:org/model/sub/w 1.bin";

async function serve(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, stop };
}

describe("Hub downloads", () => {
  let home, hub, storage, requests, send, environment;
  const repoFolder = (...parts) => join(home, "hub/models--org--model", ...parts);
  const fetchFile = (address = ADDRESS) => locateFile("load", address);

  // As on the real Hub, a large file is a redirect to another host.
  beforeEach(async () => {
    home = mkdtempSync(join(tmpdir(), "metalbook-hub-"));
    requests = [];
    send = (response) => response.end(CONTENT);
    storage = await serve((request, response) => {
      requests.push(["storage", request.headers.authorization]);
      send(response);
    });
    hub = await serve((request, response) => {
      requests.push([request.method, request.headers.authorization]);
      const identity = { "x-repo-commit": COMMIT, "x-linked-etag": `"${ETAG}"`, "x-linked-size": CONTENT.length };
      if (request.url.startsWith("/old/")) response.writeHead(307, { location: request.url.replace("old", "org") });
      else if (request.url.startsWith("/org/gated/")) response.writeHead(401, { "x-error-code": "GatedRepo" });
      else if (request.url.endsWith("/sub/w%201.bin")) response.writeHead(302, { ...identity, location: storage.url });
      else response.writeHead(404, { "x-error-code": "EntryNotFound" });
      response.end();
    });
    environment = process.env;
    process.env = { HF_HOME: home, HF_ENDPOINT: hub.url };
  });

  afterEach(() => {
    process.env = environment;
    listenToDownloads(undefined);
    [hub, storage].forEach((server) => server.stop());
    rmSync(home, { recursive: true });
  });

  it("fills the standard cache once, reporting progress", async () => {
    const events = [];
    listenToDownloads((...start) => {
      events.push(start);
      return { update: (bytes) => events.push(bytes), finish: () => events.push("end") };
    });
    const path = await fetchFile();
    expect(await fetchFile())
      .to.equal(path)
      .and.equal(repoFolder("snapshots", COMMIT, "sub/w 1.bin"));
    expect(readFileSync(path).equals(CONTENT)).to.equal(true);
    expect(readlinkSync(path)).to.equal(`../../../blobs/${ETAG}`);
    expect(readFileSync(repoFolder("refs/main"), "utf8")).to.equal(COMMIT);
    expect([events[0], ...events.slice(-2)]).to.deep.equal([["sub/w 1.bin", 200_000], 200_000, "end"]);
    expect(requests.filter(([kind]) => kind === "storage")).to.have.length(1);
  });

  it("sends the saved token to the Hub, and not on to storage", async () => {
    writeFileSync(join(home, "token"), "hf_secret\n");
    await fetchFile("hf:old/model/sub/w 1.bin");
    expect(requests[0]).to.deep.equal(["HEAD", "Bearer hf_secret"]);
    expect(requests.at(-1)).to.deep.equal(["storage", undefined]);
  });

  it("uses the cache when offline, or when the Hub does not answer", async () => {
    const path = await fetchFile();
    requests = [];
    expect(await fetchFile(`hf:org/model@${COMMIT}/sub/w 1.bin`)).to.equal(path);
    process.env.HF_HUB_OFFLINE = "1";
    expect(await fetchFile()).to.equal(path);
    expect(requests).to.deep.equal([]);
    delete process.env.HF_HUB_OFFLINE;
    hub.stop();
    expect(await fetchFile()).to.equal(path);
    expect(await rejection(fetchFile("hf:org/model/other"))).to.include("not in the cache");
  });

  it("keeps nothing of a download that is cut off or corrupt", async () => {
    send = (response) => response.write(CONTENT.subarray(0, 1000), () => response.destroy());
    expect(await rejection(fetchFile())).to.include(`download of ${ADDRESS} failed`);
    send = (response) => response.end(Buffer.alloc(CONTENT.length));
    expect(await rejection(fetchFile())).to.include("checksum");
    expect(readdirSync(repoFolder("blobs"))).to.deep.equal([]);
  });

  it("names a missing file, a gated repository and a bad address", async () => {
    expect(await rejection(fetchFile("hf:org/model/nope"))).to.include("org/model has no file nope");
    expect(await rejection(fetchFile("hf:org/gated/x")))
      .to.include("gated")
      .and.include("HF_TOKEN");
    expect(await rejection(fetchFile("hf:gpt2/x"))).to.include("hf:owner/repo/file");
    expect(await rejection(fetchFile("hf:org/model/../../x"))).to.include("not a Hub address");
  });
});

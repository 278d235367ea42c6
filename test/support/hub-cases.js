// What a client of the Hub should do. The unit tests run these on Metalbook, and the interoperability tests on
// huggingface_hub. `get(address, variables)` gives a file's contents, or undefined if it cannot be had.
import { expect } from "chai";
import { gzipSync } from "node:zlib";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { dropAfter, hangUp, sha256, silence, stallAfter, status } from "./mock-hub.js";

export const SMALL = "hf://org/model/config.json";
export const LARGE = "hf://org/model/sub/w 1.bin";

export const HUB_CASES = {};
const add = (name, run) => (HUB_CASES[name] = run);
const times = (count, fault) => Array(count).fill(fault);

async function expectFile(hub, get, address, variables) {
  const bytes = await get(address, variables);
  expect(bytes && sha256(bytes)).to.equal(sha256(hub.files[address === LARGE ? "sub/w 1.bin" : "config.json"]));
}

for (const [name, fault] of [
  ...[408, 429, 500, 502, 503, 504].map((code) => [code, status(code)]),
  ["a hang-up", hangUp],
]) {
  add(`asks again after ${name}, six times`, async (hub, get) => {
    hub.faults.HEAD = times(6, fault);
    await expectFile(hub, get, SMALL);
  });
}

add("gives up on a Hub that stays down", async (hub, get) => {
  hub.faults.HEAD = times(20, status(503));
  expect([await get(SMALL), hub.requests.length]).to.deep.equal([undefined, 7]);
});

add("does not ask again after a refusal", async (hub, get) => {
  hub.faults.HEAD = [status(401), status(403), status(404)];
  expect([await get(SMALL), await get(SMALL), await get(SMALL)]).to.deep.equal([undefined, undefined, undefined]);
  expect(hub.requests).to.have.length(3);
});

add("fetches again after 429", async (hub, get) => {
  hub.faults.GET = times(3, status(429, { "retry-after": "0" }));
  await expectFile(hub, get, LARGE);
});

add("goes on after a connection drops", async (hub, get) => {
  hub.faults.GET = [dropAfter(300_000)];
  await expectFile(hub, get, LARGE);
  expect(hub.count("storage", "GET")).to.equal(2);
});

add("starts again when the server ignores Range", async (hub, get) => {
  Object.assign(hub, { obeysRange: false }).faults.GET = [dropAfter(300_000), dropAfter(100_000)];
  await expectFile(hub, get, LARGE);
});

add("times out a stall, before the answer or within it", async (hub, get, shortestTimeout) => {
  hub.faults = { HEAD: [silence], GET: [stallAfter(1000)] };
  await expectFile(hub, get, LARGE, { HF_HUB_ETAG_TIMEOUT: shortestTimeout, HF_HUB_DOWNLOAD_TIMEOUT: shortestTimeout });
});

add("takes a timeout of decades as none", async (hub, get) => {
  hub.faults.HEAD = [(response) => setTimeout(status(401), 20, response)];
  expect([await get(SMALL, { HF_HUB_ETAG_TIMEOUT: "1500000000" }), hub.requests.length]).to.deep.equal([undefined, 1]);
});

add("unpacks an answer that is compressed", async (hub, get) => {
  hub.faults.GET = [
    (response, { bytes }) => response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(bytes)),
  ];
  await expectFile(hub, get, SMALL);
});

for (const [code, reason] of [[401], [401, "RepoNotFound"], [403, "GatedRepo"], [404], [429], [503], [200]]) {
  add(`serves the cache at once after ${code} ${reason ?? "alone"}`, async (hub, get) => {
    await get(SMALL);
    hub.requests = [];
    hub.faults.HEAD = times(9, status(code, reason && { "x-error-code": reason }));
    await expectFile(hub, get, SMALL);
    expect(hub.requests).to.have.length(1);
  });
}

for (const reason of ["EntryNotFound", "RevisionNotFound"]) {
  add(`does not serve the cache after ${reason}`, async (hub, get) => {
    await expectFile(hub, get, SMALL);
    hub.faults.HEAD = [status(404, { "x-error-code": reason })];
    expect(await get(SMALL)).to.equal(undefined);
  });
}

add("serves the cache without asking when offline, or for a commit", async (hub, get) => {
  await get(SMALL);
  hub.requests = [];
  await expectFile(hub, get, `hf://org/model@${hub.commit}/config.json`);
  await expectFile(hub, get, SMALL, { HF_HUB_OFFLINE: "1" });
  await expectFile(hub, get, SMALL, { TRANSFORMERS_OFFLINE: "true" });
  expect([await get(LARGE, { HF_HUB_OFFLINE: "1" }), hub.requests]).to.deep.equal([undefined, []]);
  hub.goDown();
  await expectFile(hub, get, SMALL);
});

add("follows a branch to its new commit, and fetches only what changed", async (hub, get) => {
  await get(SMALL);
  await get(LARGE);
  Object.assign(hub, { commit: "d".repeat(40) }).files["config.json"] = Buffer.from('{"layers": 3}');
  for (const address of [SMALL, LARGE]) await expectFile(hub, get, address);
  expect([hub.count("hub", "GET"), hub.count("storage", "GET")]).to.deep.equal([2, 1]);
});

add("sends any token to the Hub, and not on to storage", async (hub, get) => {
  await expectFile(hub, get, LARGE, { HF_TOKEN: "mirror.key-1" });
  expect(hub.sent("hub", "authorization")).to.deep.equal(["Bearer mirror.key-1"]);
  expect(hub.sent("storage", "authorization")).to.deep.equal([null]);
});

add("sends the saved token, unless told not to", async (hub, get) => {
  writeFileSync(join(hub.home, "token"), "hf_saved\r\n");
  await get("hf://old/model/config.json");
  await get(SMALL, { HUGGING_FACE_HUB_TOKEN: "older" });
  await get(SMALL, { HF_HUB_DISABLE_IMPLICIT_TOKEN: "1", HF_TOKEN: "hf_given" });
  expect(hub.sent("hub", "authorization")).to.deep.equal(["Bearer hf_saved", "Bearer older", null]);
});

for (const [address, url] of [
  ["hf://org/model@refs/pr/1/config.json", "/org/model/resolve/refs%2Fpr%2F1/config.json"],
  ["hf://org/model@refs%2Fpr%2F1/config.json", "/org/model/resolve/refs%2Fpr%2F1/config.json"],
  ["hf://org/model@team%2Fv1.0+x/config.json", "/org/model/resolve/team%2Fv1.0%2Bx/config.json"],
  ["hf://models/org/model/config.json", "/org/model/resolve/main/config.json"],
  ["hf://spaces/org/model/config.json", "/spaces/org/model/resolve/main/config.json"],
  [
    "hf://datasets/org/model@refs/convert/parquet/config.json",
    "/datasets/org/model/resolve/refs%2Fconvert%2Fparquet/config.json",
  ],
]) {
  add(`reads ${address}`, async (hub, get) => {
    await expectFile(hub, get, address);
    expect(hub.requests[0].url).to.equal(url);
    await expectFile(hub, get, address, { HF_HUB_OFFLINE: "1" });
  });
}

add("takes odd characters in a file's name as they are", async (hub, get) => {
  hub.files["a@2/é #?%20.txt"] = Buffer.from("odd");
  expect(String(await get("hf://org/model/a@2/é #?%20.txt"))).to.equal("odd");
});

for (const [variables, isProxied] of [
  [{ HTTP_PROXY: "http://PROXY" }, true],
  [{ http_proxy: "PROXY" }, true],
  [{ ALL_PROXY: "http://PROXY" }, true],
  [{ HTTPS_PROXY: "http://PROXY" }, false],
  [{ HTTP_PROXY: "http://PROXY", NO_PROXY: "example.com, 127.0.0.1" }, false],
  [{ HTTP_PROXY: "http://PROXY", no_proxy: "*" }, false],
  [{ HTTP_PROXY: "http://PROXY", NO_PROXY: "example.com," }, true],
]) {
  add(`goes ${isProxied ? "through the proxy" : "direct"} with ${JSON.stringify(variables)}`, async (hub, get) => {
    await expectFile(
      hub,
      get,
      LARGE,
      JSON.parse(JSON.stringify(variables).replace(/PROXY"(?!:)/, `${new URL(hub.proxyUrl).host}"`)),
    );
    expect([hub.count("proxy", "HEAD"), hub.count("proxy", "GET")]).to.deep.equal(isProxied ? [1, 1] : [0, 0]);
  });
}

add("gives a proxy its password", async (hub, get) => {
  await expectFile(hub, get, SMALL, { HTTP_PROXY: hub.proxyUrl.replace("//", "//me:p%40ss@") });
  expect(hub.sent("proxy", "proxy-authorization")).to.deep.equal([`Basic ${btoa("me:p@ss")}`]);
});

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, renameSync, rmSync } from "node:fs";
import { symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { tensor } from "metalbook";
import { Folder } from "#kernel/coreml/format/folder.js";
import { listenToDownloads } from "#kernel/io/download-listener.js";
import { proxyFor } from "#kernel/io/hub/proxy.js";
import { backoff, busyError } from "#kernel/io/hub/retry.js";
import { HUB_CASES, LARGE, SMALL } from "../support/hub-cases.js";
import { counting, dropAfter, gitHash, MockHub, sha256, stallAfter, status, wrongBytes } from "../support/mock-hub.js";
import { useInterrupts } from "../support/pretend-interrupts.js";
import { rejection } from "../support/tensors.js";

const { download } = tensor;
const NAME = "sub/w 1.bin";

describe("Hub downloads", () => {
  const [environment, usualBackoff] = [process.env, { ...backoff }];
  const interrupt = useInterrupts();
  let hub;
  const hashOf = async (address) => sha256(readFileSync(await download(address)));
  const expectLarge = async () => expect(await hashOf(LARGE)).to.equal(sha256(hub.files[NAME]));

  beforeEach(async () => {
    hub = await MockHub.start();
    process.env = { ...hub.env };
    backoff.minTimeout = 0;
  });

  afterEach(() => {
    process.env = environment;
    Object.assign(backoff, usualBackoff);
    listenToDownloads(undefined);
    const { leftovers } = hub;
    hub.stop();
    expect(leftovers).to.deep.equal([]);
  });

  function get(address, variables) {
    process.env = { ...hub.env, ...variables };
    return download(address).then(readFileSync, () => undefined);
  }

  for (const [name, run] of Object.entries(HUB_CASES)) it(name, () => run(hub, get, "0.2"));

  it("fills the standard cache once, reporting progress", async () => {
    const events = [];
    listenToDownloads((...start) => {
      events.push(start);
      return { update: (bytes) => events.push(bytes), finish: () => events.push("end") };
    });
    const paths = await Promise.all(Array.from({ length: 12 }, () => download("hf:org/model/sub/w 1.bin")));
    expect([...new Set(paths)]).to.deep.equal([hub.inRepo("snapshots", hub.commit, NAME)]);
    expect(readlinkSync(paths[0])).to.equal(`../../../blobs/${sha256(hub.files[NAME])}`);
    expect(readFileSync(hub.inRepo("refs/main"), "utf8")).to.equal(hub.commit);
    expect([events[0], ...events.slice(-2)]).to.deep.equal([[NAME, 400_000], 400_000, "end"]);
    expect(hub.count("storage", "GET")).to.equal(1);
  });

  it("waits as long as the Hub asks", async () => {
    const waitFor = (statusCode, headers) => busyError("hub", { statusCode, headers }).waitMs;
    expect(waitFor(429, { ratelimit: '"resolvers";r=0;t=55', "retry-after": "3" })).to.equal(55_000);
    expect(waitFor(429, { ratelimit: '"resolvers";r=10;t=55', "retry-after": "3" })).to.equal(3000);
    expect(waitFor(503, { ratelimit: '"resolvers";r=0;t=55' })).to.equal(0);
    expect(waitFor(503, { "retry-after": new Date(Date.now() + 300_000).toUTCString() })).to.be.within(
      200_000,
      300_000,
    );
    expect(waitFor(503, { "retry-after": "soon" })).to.equal(0);

    hub.faults.HEAD = [status(429, { "retry-after": "7200" })];
    expect(await rejection(download(SMALL))).to.include("Try again in 120 minutes");
    hub.faults.HEAD = [status(429, { "retry-after": "60" })];
    const notice = new Promise((resolve) => listenToDownloads((label) => void resolve(label)));
    const waiting = rejection(download(SMALL));
    expect(await notice).to.include("60 s");
    await expectLarge();
    interrupt();
    expect([await waiting, hub.count("hub", "GET")]).to.deep.equal([`The download of ${SMALL} was interrupted.`, 0]);
  });

  it("asks only for the rest, for as long as each connection gets further", async () => {
    hub.faults.GET = [...Array(9).fill(dropAfter(40_000)), status(503), status(403)];
    await expectLarge();
    const rests = Array.from({ length: 9 }, (_, index) => `bytes=${40_000 * (index + 1)}-`);
    expect(hub.sent("storage", "range")).to.deep.equal([null, ...rests]);
  });

  it("gives up on connections that get no further", async () => {
    Object.assign(hub, { obeysRange: false }).faults.GET = Array(30).fill(dropAfter(1000));
    expect(await rejection(download(LARGE))).to.include(`download of ${LARGE} failed: the connection broke`);
    expect(readdirSync(hub.inRepo("blobs"))).to.deep.equal([]);
  });

  for (const size of [400_000, 200_000, 500_000]) {
    for (const isOpaque of [false, true]) {
      it(`never joins two versions: one of ${size} bytes, ${isOpaque ? "without" : "with"} a checksum`, async () => {
        if (isOpaque) hub.etagOf = () => `v-${hub.commit[0]}`;
        hub.faults.GET = [
          (...answer) => {
            dropAfter(300_000)(...answer);
            Object.assign(hub, { commit: "d".repeat(40) }).files[NAME] = counting(size, 7);
          },
        ];
        await expectLarge();
        expect(readdirSync(hub.inRepo("snapshots"))).to.deep.equal([hub.commit]);
      });
    }
  }

  it("keeps nothing that fails its git hash or SHA-256", async () => {
    for (const address of [SMALL, LARGE]) {
      hub.faults.GET = [wrongBytes, wrongBytes];
      expect(await rejection(download(address))).to.include("checksum is wrong");
      expect(readdirSync(hub.inRepo("blobs"))).to.deep.equal([]);
    }
    hub.faults.GET = [wrongBytes];
    await expectLarge();
  });

  it("takes an empty file, and a mirror's plain SHA-1", async () => {
    hub.files.empty = Buffer.alloc(0);
    expect(readlinkSync(await download("hf:org/model/empty"))).to.include("e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
    hub.etagOf = (name) => createHash("sha1").update(hub.files[name]).digest("hex");
    await expectLarge();
  });

  it("replaces a damaged file in the cache, small or large, and does not serve it meanwhile", async () => {
    hub.files[NAME] = counting(2 << 20);
    for (const address of [SMALL, LARGE, `hf:org/model@${hub.commit}/${NAME}`]) {
      const [path, right] = [await download(address), await hashOf(address)];
      writeFileSync(path, readFileSync(path).fill(1, 5, 6));
      // A file's time moves in ticks, and this one may still be in the tick of its download.
      utimesSync(path, 1e9, 1e9);
      process.env.HF_HUB_OFFLINE = "1";
      expect(await rejection(download(address))).to.include("cached copy is damaged");
      delete process.env.HF_HUB_OFFLINE;
      expect(await hashOf(address)).to.equal(right);
    }
    rmSync(hub.inRepo("blobs"), { recursive: true });
    await expectLarge();
  });

  it("follows a mirror's redirect to another Hub, without the token", async () => {
    const other = await MockHub.start();
    try {
      hub.faults.HEAD = [(response) => response.writeHead(308, { location: other.url + response.req.url }).end()];
      process.env.HF_TOKEN = "for-the-mirror";
      await expectLarge();
      expect(other.requests.map(({ headers }) => headers.authorization)).to.deep.equal([undefined, undefined]);
    } finally {
      other.stop();
    }
  });

  it("closes its connection and keeps nothing when it is interrupted", async () => {
    let closed;
    hub.faults.GET = [
      (response, answer) => {
        closed = new Promise((resolve) => response.on("close", resolve));
        stallAfter(1000)(response, answer);
      },
    ];
    const begun = new Promise((update) => listenToDownloads(() => ({ update, finish() {} })));
    const downloading = rejection(download(LARGE));
    await begun;
    interrupt();
    expect(readdirSync(hub.inRepo("blobs"))).to.deep.equal([]);
    expect(await downloading).to.include("interrupted");
    await closed;
    await expectLarge();
  });

  it("exempts a name in NO_PROXY with its subdomains, and says when a proxy refuses", async () => {
    const isExempt = (url, NO_PROXY) => {
      process.env = { HTTPS_PROXY: hub.proxyUrl, NO_PROXY };
      return proxyFor(new URL(url)) === undefined;
    };
    const lists = ["corp.test", ".CORP.test", "*.corp.test", "hf.corp.test:443", "orp.test", "corp.test:80", ""];
    expect(lists.map((list) => isExempt("https://hf.corp.test", list))).to.eql([
      true,
      true,
      true,
      true,
      false,
      false,
      false,
    ]);
    expect(isExempt("https://[::1]:8443", "localhost,::1")).to.equal(true);

    hub.proxyRefusal = 407;
    for (const HF_ENDPOINT of [hub.url, hub.url.replace("http", "https")]) {
      process.env = { ...hub.env, HF_ENDPOINT, ALL_PROXY: hub.proxyUrl.replace("//", "//me:secret@") };
      expect(await rejection(download(SMALL)))
        .to.match(/the proxy [\d.:]+ answered with status 407/)
        .and.not.include("secret");
    }
    expect(hub.requests.map(({ method }) => method)).to.deep.equal(["HEAD", "CONNECT"]);
    process.env = { ...hub.env, http_proxy: hub.proxyUrl.replace("http", "socks5") };
    expect(await rejection(download(SMALL))).to.include("HTTP_PROXY is not the address of an HTTP or HTTPS proxy");
  });

  it("tells a model's missing part from one that is out of reach", async () => {
    const folder = new Folder("hf:org/model");
    hub.faults.HEAD = Array(7).fill(status(503));
    expect(await rejection(folder.find("config.json"))).to.include("status 503");
    expect(await folder.find("nope")).to.equal(undefined);
    hub.faults.HEAD = [status(404)];
    expect(await folder.find("nor-this")).to.equal(undefined);
    process.env.HF_HUB_OFFLINE = "1";
    expect([await folder.find("nope"), await folder.find("nor-this")]).to.deep.equal([undefined, undefined]);
    expect(await rejection(folder.find("config.json"))).to.include("not in the cache");
  });

  it("reads a snapshot whose blob Python has moved to the store that repositories share", async () => {
    await download(SMALL);
    const [blob, shared] = [hub.inRepo("blobs", gitHash(hub.files["config.json"])), hub.inRepo("../blobs/ab")];
    mkdirSync(shared, { recursive: true });
    renameSync(blob, join(shared, "ab".repeat(32)));
    symlinkSync(join(shared, "ab".repeat(32)), blob);
    expect(await new Folder(hub.inRepo("snapshots", hub.commit)).json("config.json")).to.deep.equal({ layers: 2 });
    await download(SMALL);
    expect(hub.count("hub", "GET")).to.equal(1);
  });

  it("loads a sharded model, from the index's commit, and only the shards that are wanted", async () => {
    for (const [shard, tensors] of Object.entries({ one: { a: tensor(1), c: tensor(3) }, two: { b: tensor(2) } })) {
      await tensor.save(join(hub.home, "shard.safetensors"), tensors);
      hub.files[`unet/${shard}.safetensors`] = readFileSync(join(hub.home, "shard.safetensors"));
    }
    const weight_map = { a: "one.safetensors", b: "two.safetensors", c: "one.safetensors" };
    hub.files["unet/model.safetensors.index.json"] = Buffer.from(JSON.stringify({ weight_map }));
    const address = "hf:org/model@refs/pr/2/unet/model.safetensors.index.json";
    expect(JSON.stringify(await tensor.load(address, { names: ["c"] }))).to.equal('{"c":3}');
    expect(existsSync(hub.inRepo("snapshots", hub.commit, "unet/two.safetensors"))).to.equal(false);
    expect(JSON.stringify(await tensor.load(address))).to.equal('{"a":1,"b":2,"c":3}');

    // The branch moves on once the index has been read.
    const newer = { "x-repo-commit": "d".repeat(40), "x-linked-etag": hub.etagOf("unet/one.safetensors") };
    hub.faults.HEAD = [status(401), status(302, { ...newer, location: hub.storageUrl })];
    expect(JSON.stringify(await tensor.load(address, { names: ["b"] }))).to.equal('{"b":2}');
  });

  it("names a missing file, a gated repository and a bad address", async () => {
    expect(await rejection(download("hf:org/model/nope"))).to.include("org/model has no file nope");
    expect(await rejection(tensor.load("hf:org/model/model.safetensors"))).to.include("model.safetensors.index.json");
    hub.faults.HEAD = [status(401, { "x-error-code": "GatedRepo" })];
    expect(await rejection(download(SMALL))).to.match(/gated.*HF_TOKEN/);
    const bad = [
      "gpt2/x",
      "datasets/org/x",
      "org/model/",
      "org/model/../../x",
      "org/model@..%2F..%2Fx/y",
      "org/model@/x",
    ];
    for (const address of bad) expect(await rejection(download(`hf:${address}`))).to.include("not a Hub address");
    for (const address of ["config.json", 3])
      expect(await rejection(download(address))).to.include("hf:owner/repo/file");
  });
});

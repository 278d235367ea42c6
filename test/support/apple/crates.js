// The objc2 crates, whose sources are generated from Apple's headers and state every selector, type and constant.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

const CHECKSUMS = {
  "objc2-core-ml-0.2.2": "b8276992c434383dce6a12102a20c35337932f185d90e4e7f07f703a0a748689",
  "objc2-core-ml-0.3.1": "43bab7493f9e6fb990d880949e4d500dfbe0cd9e38150dcf62a4e1e05a8d7186",
  "objc2-core-ml-0.3.2": "201b055e6acfa0f9f15568255d3f03ce2b54bc86d1814442dc69138e36813e18",
  "objc2-core-video-0.3.2": "d425caf1df73233f29fd8a5c3e5edbc30d2d4307870f802d18f00d83dc5141a6",
  "objc2-foundation-0.2.2": "0ee638a5da3799329310ad4cfa62fbf045d5f56e3ef5ba4149e7452dcf89d5a8",
  "objc2-foundation-0.3.1": "900831247d2fe1a09a683278e5384cfb8c80c79fe6b166f9d14bfdde0ea1b03c",
  "objc2-foundation-0.3.2": "e3e0adef53c21f888deb4fa59fc59f7eb17404926ee8a6f59f5df0fd7f9f3272",
  "objc2-metal-0.2.2": "dd0cba1276f6023976a406a14ffa85e1fdd19df6b0f737b063b95f6c8c7aadd6",
  "objc2-metal-0.3.1": "7f246c183239540aab1782457b35ab2040d4259175bd1d0c58e46ada7b47a874",
  "objc2-metal-0.3.2": "a0125f776a10d00af4152d74616409f0d4a2053a6f57fa5b7d6aa2854ac04794",
  "objc2-metal-performance-shaders-0.3.2": "46a10f15ff4e2045f947ffca8a17fc351b155c321de16f04278a008a1f446784",
  "objc2-metal-performance-shaders-graph-0.3.2": "3733321d6edbaa799a59b3f2c82b9e83abfa7577eae0274d3c02f9e879eab1aa",
};

export const hasCrate = (name, version) => `${name}-${version}` in CHECKSUMS;

/** The text of each source file, by its name. `cache` keeps the downloads. */
export async function crateSources(name, version, cache) {
  const id = `${name}-${version}`;
  const folder = join(cache, id, "src");
  if (!existsSync(folder)) {
    const response = await fetch(`https://static.crates.io/crates/${name}/${id}.crate`);
    const archive = Buffer.from(await response.arrayBuffer());
    if (createHash("sha256").update(archive).digest("hex") !== CHECKSUMS[id])
      throw new Error(`${id} came with status ${response.status}, and not with its checksum`);
    mkdirSync(cache, { recursive: true });
    execFileSync("tar", ["-xzf", "-", "-C", cache], { input: archive });
  }
  const files = readdirSync(folder, { recursive: true }).filter((file) =>
    /^(generated\/.*|\w+)(?<!mod)\.rs$/.test(file),
  );
  return new Map(files.map((file) => [file, readFileSync(join(folder, file), "utf8")]));
}

// What native/ is built into, and with which flags. The build and the cross-compilation test both read it.
import { readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { nativeSources } from "./native-paths.js";

export interface Target {
  readonly output: string;
  readonly folder: string;
  readonly compileFlags: readonly string[];
  readonly linkFlags: readonly string[];
  /** The installation goes on without it, and keeps the compiler's log to say why it is missing. */
  readonly optional?: boolean;
}

const require = createRequire(import.meta.url);
const packageFolder = (name: string): string => dirname(require.resolve(`${name}/package.json`));

const commonFlags = ["-std=c++17", "-O2", "-pthread", "-Wall", "-Wextra", "-I", nativeSources];

const addonFlags = [
  commonFlags,
  ["-fPIC", "-fvisibility=hidden", "-DNAPI_VERSION=8", "-DNAPI_CPP_EXCEPTIONS"],
  // An interrupt leaves JavaScript terminating, and an addon that throws then would abort the process.
  ["-DNODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"],
  ["-isystem", packageFolder("node-addon-api"), "-isystem", join(packageFolder("node-api-headers"), "include")],
].flat();

// Without Core Graphics, a program that has no window gets no default Metal device.
const appleFrameworks = [
  "Foundation",
  "CoreGraphics",
  "Metal",
  "MetalPerformanceShaders",
  "MetalPerformanceShadersGraph",
  "CoreML",
  "CoreVideo",
];

export function nativeTargets(platform: NodeJS.Platform): Target[] {
  const isApple = platform === "darwin";
  // Node-API's functions are found in Node when the addon is loaded.
  const addonLinking = isApple ? ["-bundle", "-undefined", "dynamic_lookup"] : ["-shared"];
  const portable: Target[] = [
    { output: "metalbook.node", folder: "addon", compileFlags: addonFlags, linkFlags: addonLinking },
    { output: "stdio.node", folder: "stdio", compileFlags: addonFlags, linkFlags: addonLinking },
    {
      output: "metalbook-host",
      folder: "host",
      compileFlags: commonFlags,
      // Shaders link against nothing, and find the scheduler and libm in the host.
      linkFlags: isApple ? ["-rdynamic"] : ["-rdynamic", "-Wl,--no-as-needed", "-lm", "-ldl"],
    },
    { output: "metalbook-listen", folder: "listen", compileFlags: commonFlags, linkFlags: [] },
  ];
  const apple: Target = {
    output: "apple.node",
    folder: "apple",
    compileFlags: [...addonFlags, "-fobjc-arc", "-mmacosx-version-min=14.0"],
    linkFlags: [...addonLinking, ...appleFrameworks.flatMap((name) => ["-framework", name])],
    optional: true,
  };
  return isApple ? [...portable, apple] : portable;
}

export function filesIn(folder: string): string[] {
  return readdirSync(join(nativeSources, folder), { recursive: true, encoding: "utf8" })
    .filter((file) => /\.(cc|mm|h)$/.test(file))
    .map((file) => join(nativeSources, folder, file))
    .sort();
}

export const sourcesOf = ({ folder }: Target): string[] => filesIn(folder).filter((file) => !file.endsWith(".h"));

// Stands in for a Mac's `c++`, with Zig's Clang, linker and C library. Usage: zig-for-macos.js ARCH ARGUMENTS...
import { spawnSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { PYTHON } from "./notebooks.js";

const [arch, ...flags] = process.argv.slice(2);
const target = ["-target", `${arch}-macos.13.0`];
const output = flags[flags.indexOf("-o") + 1];

function zig(...command) {
  const { status } = spawnSync(PYTHON, ["-m", "ziglang", ...command], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

// `zig c++` rewrites flags and cannot use pipes, so what needs no library goes straight to Clang's own driver.
const clang = (...rest) => zig("clang", "-target", `${arch}-apple-macos13`, ...rest);
// Unlike Apple's linker, Zig's drops unused code by default, and makes no bundles. A dynamic library is nearly the same.
const link = (...rest) =>
  zig("cc", ...target, "-Wl,--no-gc-sections", ...rest.map((flag) => (flag === "-bundle" ? "-shared" : flag)));

/** The names of namespace std, of `new` and `delete`, and of the C++ ABI. */
const CXX_RUNTIME = /^__Z((T[ISTV])?N?K?St|TVN10__cxxabiv1|[nd][wal])|^___(cxa_|gxx_personality|dynamic_cast)/;

/** Zig would take over a minute to build libc++. A Mac's linker reads only a list of its names, so we write one. */
function writeRuntimeStub(objects) {
  const names = objects.flatMap((object) => readFileSync(object, "latin1").split("\0"));
  const symbols = [...new Set(names.filter((name) => CXX_RUNTIME.test(name)))].join(", ");
  const stub = `--- !tapi-tbd
tbd-version: 4
targets: [ arm64-macos ]
install-name: /usr/lib/libc++.1.dylib
exports:
  - targets: [ arm64-macos ]
    symbols: [ ${symbols} ]
...
`;
  writeFileSync(`${output}.tbd`, stub);
  return `${output}.tbd`;
}

function build() {
  const sources = flags.filter((flag) => flag.endsWith(".cc"));
  const compiling = flags.slice(0, flags.indexOf(sources[0]));
  const objects = sources.map((_, index) => `${output}.${index}.o`);
  sources.forEach((source, index) => zig("c++", ...target, ...compiling, "-c", source, "-o", objects[index]));
  link(...objects, writeRuntimeStub(objects), ...flags.slice(compiling.length + sources.length));
}

if (flags.includes("assembler")) {
  const object = `${output}.o`;
  const [before, after] = [flags.slice(0, flags.indexOf("-x")), flags.slice(flags.indexOf("-") + 1)];
  clang("-c", "-o", object, "-x", "assembler", "-");
  link(...before, object, ...after);
  rmSync(object);
} else if (flags.includes("-")) clang(...flags);
else if (flags.includes("-c")) zig("c++", ...target, ...flags);
else build();

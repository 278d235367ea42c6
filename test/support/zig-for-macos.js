// Stands in for a Mac's `c++`, with Zig's Clang, linker and C library. Usage: zig-for-macos.js ARCH ARGUMENTS...
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { PYTHON } from "./notebooks.js";

const [arch, ...flags] = process.argv.slice(2);

function zig(...command) {
  const { status } = spawnSync(PYTHON, ["-m", "ziglang", ...command], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

// `zig c++` rewrites flags and cannot use pipes, so what needs no library goes straight to Clang's own driver.
const clang = (...rest) => zig("clang", "-target", `${arch}-apple-macos13`, ...rest);
// Unlike Apple's linker, Zig's drops unused code by default, and makes no bundles. A dynamic library is nearly the same.
const link = (...rest) =>
  zig(
    "c++",
    "-target",
    `${arch}-macos.13.0`,
    "-Wl,--no-gc-sections",
    ...rest.map((flag) => (flag === "-bundle" ? "-shared" : flag)),
  );

if (flags.includes("assembler")) {
  const object = `${flags[flags.indexOf("-o") + 1]}.o`;
  const [before, after] = [flags.slice(0, flags.indexOf("-x")), flags.slice(flags.indexOf("-") + 1)];
  clang("-c", "-o", object, "-x", "assembler", "-");
  link(...before, object, ...after);
  rmSync(object);
} else {
  (flags.includes("-") ? clang : link)(...flags);
}

// What Metalbook needs of a machine, and how to get it.

export const cxx: string = process.env.CXX || "c++";

const compilerAdvice =
  process.platform === "darwin"
    ? "Run: xcode-select --install"
    : "Install one (Debian and Ubuntu: sudo apt install g++; Fedora: sudo dnf install gcc-c++)";

export const missingCompiler: string = `No C++ compiler was found as "${cxx}". ${compilerAdvice}, or name yours in the CXX environment variable.`;

/** Throws, with what to do instead, where Metalbook cannot run. */
export function checkPlatform(): void {
  const { platform, arch, version, features } = process;
  if (platform === "win32") {
    throw new Error(
      "Metalbook runs on Windows through WSL 2. Run `wsl --install`, then install Node, g++ and Metalbook inside it.",
    );
  }
  if (!["linux", "darwin"].includes(platform) || !["x64", "arm64"].includes(arch)) {
    throw new Error(
      `Metalbook needs Linux or macOS on x64 or arm64, and this Node is for ${platform} on ${arch}. ` +
        "Install it on such a machine, and connect to that: see docs/deployment.md.",
    );
  }
  // Cells load the library in the middle of synchronous code.
  if (!features.require_module) {
    throw new Error(
      `Metalbook needs a Node whose require() loads ES modules, and this is ${version}. Install Node 20.19, or 22.12 or later.`,
    );
  }
}

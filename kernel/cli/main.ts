#!/usr/bin/env node
import { packageVersion } from "../base/installation/package-root.js";

interface Command {
  readonly usage: string;
  readonly summary: string;
  load(): Promise<{ run(args: string[]): number | Promise<number> }>;
}

const COMMANDS: Record<string, Command> = {
  lab: {
    usage: "[path] [JupyterLab options]",
    summary: "Open a notebook or a folder in JupyterLab; without a path, the tour.",
    load: () => import("./lab.js"),
  },
  install: {
    usage: "[--user | --sys-prefix | --prefix DIR]",
    summary: "Register the kernel with Jupyter, VS Code and other front ends.",
    load: () => import("./install.js"),
  },
  run: {
    usage:
      "IN.ipynb [-o OUT.ipynb] [-p NAME VALUE]… [-r NAME TEXT]… [--cwd DIR] [--seed N] [--timeout SECONDS] [--check [--tolerance T]]",
    summary: "Run a notebook and save it; with --check, compare it with its stored outputs instead.",
    load: () => import("./run.js"),
  },
  papermill: {
    usage: "[--python PATH | --target DIR]",
    summary: "Teach papermill to pass parameters to TypeScript.",
    load: () => import("./papermill.js"),
  },
  export: {
    usage: "MODEL [-o OUT.mlpackage] [--context TOKENS] [--weights float16 | int8 | int4] [--force]",
    summary: "Convert a pretrained model to a Core ML package. A language model gets a KV cache.",
    load: () => import("./export.js"),
  },
  doctor: {
    usage: "[--watchdog]",
    summary: "List the devices, test each, and say why any is missing.",
    load: () => import("./doctor.js"),
  },
};

function help(names: string[]): string {
  const entries = names.map((name) => `  metalbook ${name} ${COMMANDS[name].usage}\n      ${COMMANDS[name].summary}`);
  return ["Usage:", ...entries].join("\n");
}

async function main([name = "--help", ...args]: string[]): Promise<number> {
  if (name === "--version" || name === "-v") {
    console.log(packageVersion());
  } else if (["--help", "-h", "help"].includes(name)) {
    console.log(help(Object.keys(COMMANDS)));
  } else if (!Object.hasOwn(COMMANDS, name)) {
    throw new Error(`There is no command "${name}".\n\n${help(Object.keys(COMMANDS))}`);
  } else if (args.some((word, at) => ["--help", "-h"].includes(word) && !["-p", "-r"].includes(args[at - 2]))) {
    console.log(help([name]));
  } else {
    return (await COMMANDS[name].load()).run(args);
  }
  return 0;
}

try {
  process.exitCode = await main(process.argv.slice(2));
} catch (error) {
  console.error(`metalbook: ${(error as Error).message}`);
  process.exitCode = 1;
}

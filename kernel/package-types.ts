// The package's types, with what they rest on: TypeScript includes neither of these unless a project asks.
/// <reference types="node" preserve="true" />
/// <reference lib="esnext.disposable" preserve="true" />
export * from "./index.js";

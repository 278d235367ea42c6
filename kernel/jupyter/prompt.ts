import type { prompt as declared } from "./globals.js";
import { checkOptions, quote } from "../base/validate.js";

/** `ask` shows the text and waits for the user's answer. */
export function createPrompt(ask: (text: string, password: boolean) => string): typeof declared {
  return function prompt(message = "", fallback = {}) {
    if (typeof message !== "string")
      throw new TypeError(`prompt: the message must be a string, but is ${quote(message)}.`);
    const text = message.replace(/(?<=\S)$/, " ");
    if (typeof fallback === "string") return ask(`${text}[${fallback}] `, false) || fallback;
    if (typeof fallback !== "object") {
      throw new TypeError(`prompt: the fallback must be a string, or { password: true }, but is ${quote(fallback)}.`);
    }
    checkOptions("prompt", fallback, ["password"]);
    const { password = false } = fallback;
    if (typeof password !== "boolean")
      throw new TypeError(`prompt: password must be true or false, but is ${quote(password)}.`);
    return ask(text, password);
  };
}

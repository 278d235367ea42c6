// What a cell has besides the library. Nothing imports these: the language service shows their types and comments.
import type { Display } from "../display/core/display.js";
import type { Extras } from "../display/extras.js";
import type { Comms } from "./protocol/comms.js";

/** Shows a value under the cell, and returns a handle that can update it. `display.html` and its kin show markup. */
export declare const display: Display & Extras;

/**
 * Asks the user for a line of text, and waits for it.
 * @param fallback What an empty answer means, or `{ password: true }` to hide what is typed.
 */
export declare function prompt(
  message?: string,
  fallback?:
    | string
    | {
        /** Hides what is typed. False by default. */
        password?: boolean;
      },
): string;

/** Jupyter comms: two-way channels to the front end, which widgets are built on. */
export declare const comms: Comms;

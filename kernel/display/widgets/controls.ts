// What `display.interact` takes, and the ipywidgets models that it becomes.

import { checkInteger, checkNumber, checkOptions, quote } from "../../base/validate.js";
import { briefly } from "../views/records.js";
import { isPlainObject } from "../core/records.js";

export interface Slider {
  readonly min: number;
  readonly max: number;
  readonly step?: number;
  /** Where it starts: in the middle by default. */
  readonly value?: number;
}

/** `[min, max, step?]` is a slider; any other array, a menu; a boolean, a checkbox; a string, a text box. */
export type Control =
  readonly unknown[] | Slider | { readonly options: readonly unknown[]; readonly value?: unknown } | boolean | string;

export type ValueOf<C> = C extends boolean
  ? boolean
  : C extends string
    ? string
    : C extends readonly (infer Choice)[] | { readonly options: readonly (infer Choice)[] }
      ? Choice
      : number;

export interface Widget {
  /** Its name in ipywidgets, such as "FloatSlider". */
  readonly model: string;
  readonly state: Record<string, unknown>;
  /** What the user has chosen, by the state. */
  read(): unknown;
}

const MOST_CHOICES = 100_000;

function slider(operation: string, { min, max, step, value }: Slider): Widget {
  checkNumber(operation, "min", min);
  checkNumber(operation, "max", max, `above ${min}`, (x) => x > min);
  const isWhole = [min, max, value ?? 0].every(Number.isInteger) && max - min > 1;
  step ??= isWhole ? 1 : 10 ** Math.floor(Math.log10((max - min) / 20));
  checkNumber(operation, "step", step, "positive", (x) => x > 0);
  if (step > max - min)
    throw new RangeError(`${operation}: the step, ${step}, is past the range, so the slider could not move.`);
  const decimals = Math.min(
    Math.max(...[min, step].map((x) => x.toFixed(12).replace(/0*$/, "").split(".")[1]?.length ?? 0)),
    12,
  );
  value ??= Number((min + Math.floor((max - min) / 2 / step + 1e-9) * step).toFixed(decimals));
  checkNumber(operation, "value", value, `from ${min} to ${max}`, (x) => x >= min && x <= max);
  const state = { min, max, step, value, readout_format: `.${decimals}f`, continuous_update: true };
  // The browser adds up steps in binary, and 0.30000000000000004 would show in a title.
  const digits = Math.min(Math.max(Math.ceil(Math.log10(Math.max(-min, max))) + decimals, 12), 17);
  const read = (): number => (Number.isInteger(state.value) ? state.value : Number(state.value.toPrecision(digits)));
  return { model: "FloatSlider", state, read };
}

function menu(operation: string, options: readonly unknown[], value: unknown = options?.[0]): Widget {
  if (!Array.isArray(options) || !options.includes(value)) {
    throw new RangeError(
      `${operation}: a menu needs some options, and its value among them, but has ${quote(options)}.`,
    );
  }
  checkInteger(operation, "the number of choices", options.length, 1, MOST_CHOICES);
  const state = { _options_labels: options.map(briefly), index: options.indexOf(value) };
  return { model: "Dropdown", state, read: () => options[state.index] };
}

export function widgetFor(name: string, control: unknown): Widget {
  const operation = `display.interact: ${name}`;
  if (typeof control === "boolean" || typeof control === "string") {
    const state = { value: control };
    return { model: typeof control === "string" ? "Text" : "Checkbox", state, read: () => state.value };
  }
  if (Array.isArray(control)) {
    const [min, max, step] = control;
    const isRange = (control.length === 2 || control.length === 3) && control.every((x) => typeof x === "number");
    if (!isRange) return menu(operation, control);
    if (step > max - min)
      throw new RangeError(
        `${operation}: the step of [min, max, step] is past the range. For a menu, write { options: ${quote(control)} }.`,
      );
    return slider(operation, { min, max, step });
  }
  if (!isPlainObject(control)) {
    throw new TypeError(
      `${operation}: expected [min, max], a list of choices, a boolean or a string, but got ${quote(control)}.`,
    );
  }
  checkOptions(operation, control, "options" in control ? ["options", "value"] : ["min", "max", "step", "value"]);
  return "options" in control
    ? menu(operation, control.options as unknown[], control.value)
    : slider(operation, control as unknown as Slider);
}

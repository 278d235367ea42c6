// The MIME types and notes that the kernel and its JupyterLab extension agree on.
import type { Json } from "./json.js";

/** HTML that would not survive an export. Only the extension draws it, so other front ends choose another form. */
export const VIEW = "text/vnd.metalbook+html";

/** Whether a bundle has a view and no other form of it. The socket thread adds a PNG as it sends one. */
export function awaitsPicture(data: Json = {}): boolean {
  return typeof data[VIEW] === "string" && !("text/html" in data) && !("image/png" in data);
}

export const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

/**
 * Both the MIME type of `display.interact`'s controls, which the extension draws only while they can act, and the comm
 * target at which it asks whether they can.
 */
export const CONTROLS = "application/vnd.metalbook.controls+json";

/** In the notes of each output of a `display.interact`. A reloaded page finds the outputs by them. */
export interface PanelNotes {
  /** The id of the controls' model. */
  readonly panel?: string;
  /** Counts the outputs under the controls. */
  readonly place?: number;
}

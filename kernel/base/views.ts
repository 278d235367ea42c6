// The MIME type of Metalbook's own HTML, where that would not survive an export as text/html.
import type { Json } from "./json.js";

/** Only Metalbook's JupyterLab extension draws it, so exports and other front ends choose another form. */
export const VIEW = "text/vnd.metalbook+html";

/** Whether a bundle has a view and no other form of it. The socket thread adds a PNG as it sends one. */
export function awaitsPicture(data: Json = {}): boolean {
  return typeof data[VIEW] === "string" && !("text/html" in data) && !("image/png" in data);
}

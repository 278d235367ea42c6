export { inspect } from "./inspect.js";
export { isInspecting } from "../../tensor/compile/inspection.js";

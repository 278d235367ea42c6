import { fileURLToPath } from "node:url";

export const inRoot = (path: string): string => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

/** Where converted models are kept between runs. */
export const MODELS_FOLDER: string = process.env.METALBOOK_MODELS ?? inRoot("build/models");

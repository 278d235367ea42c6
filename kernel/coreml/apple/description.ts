import type { FeatureDescription, ModelDescription } from "../../device/core-ml.js";
import { withoutBlanks, type Description, type Feature } from "../format/description.js";

function featureFrom({ name, type, optional, dtype, format, shape, shapes, ranges }: FeatureDescription): Feature {
  const common = { name, type, optional: optional || undefined };
  if (type === "sequence" || type === "dictionary") return { ...common, dtype };
  if (type !== "multiArray" && type !== "image")
    return { ...common, shape: [], dtype: type === "double" ? "float64" : type };
  const channels = format === "bgra" || format === "argb" ? [3] : [];
  const shapeRange = ranges?.map(([least, count]) => [least, count < 2 ** 53 ? least + count - 1 : Infinity] as const);
  return {
    ...common,
    shape: shape?.length ? [...shape, ...channels] : undefined,
    dtype: dtype ?? (format === "grayHalf" ? "float16" : "uint8"),
    // Core ML reorders the channels itself, and does not say whether it has to.
    colorSpace: format && (channels.length > 0 ? "RGB" : "grayscale"),
    // It calls a fixed shape a list of one, or ranges of one.
    enumeratedShapes: shapes && shapes.length > 1 ? shapes.map((each) => [...each, ...channels]) : undefined,
    shapeRange: shapeRange?.some(([least, most]) => least < most)
      ? [...shapeRange, ...channels.map((count) => [count, count] as const)]
      : undefined,
  };
}

export function descriptionFrom(
  { inputs, outputs, metadata, ...predicted }: ModelDescription,
  states: readonly Feature[],
): Description {
  const features = (list: readonly FeatureDescription[]): Feature[] =>
    list.map((each) => withoutBlanks(featureFrom(each))).sort((a, b) => (a.name < b.name ? -1 : 1));
  const userDefined = Object.fromEntries(metadata.userDefined.map(({ key, value }) => [key, value]));
  return withoutBlanks({
    inputs: features(inputs),
    outputs: features(outputs),
    states,
    metadata: withoutBlanks({ ...metadata, userDefined }),
    ...predicted,
  });
}

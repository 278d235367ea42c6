import { DTYPES } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { Shader } from "../../graph/shaders/shader.js";
import { checkShape, type Shape } from "../../graph/shape.js";

const BODY = `
  uint place = id / 4 / p.span, block = place + (id / 4 - place * p.span), line = place / p.across, image = line / p.down;
  // A coordinate in the padding wraps around, to past the end.
  uint y = (line - image * p.down) * 2 + id / 2 % 2 - p.top, x = (block - line * p.across) * 2 + id % 2 - p.side;
  uint at = p.start + image * p.image_step + y * p.row_step + x * p.column_step;
  Pixel pixel = Pixel(0);
  for (uint c = 0; c < 4; c++) if (c < p.channels && y < p.height && x < p.width) pixel[c] = images[at + c * p.channel_step];
  ((device Pixel*)out)[id] = pixel;`;

/**
 * From [images, up to 4 channels, height, width] to [images, down, across, 16 × span]. Each place holds its own
 * 2 × 2 block of pixels and the next `span` − 1 to its right. The first starts at (−top, −side); what is missing is 0.
 */
export function pixelBlocks(value: Value, [down, across, span]: Shape, [top, side]: readonly number[]): Value {
  const [count, channels, height, width] = value.shape;
  const { base, strides, offset } = asStrided(value);
  const shader = new Shader(value.device, "pixel_blocks");
  shader.include(`typedef vec<${DTYPES[value.dtype].stored}, 4> Pixel;`);
  shader.input("images", base);
  const result = shader.result("out", value.dtype, checkShape("conv2d", [count, down, across, 16 * span]));
  const [image_step, channel_step, row_step, column_step] = strides;
  shader.positions({ start: offset, image_step, channel_step, row_step, column_step });
  shader.positions({ channels, height, width, down, across, span, top, side });
  shader.runThreads(BODY, result.size / 4);
  return result;
}

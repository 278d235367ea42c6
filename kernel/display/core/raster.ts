import { createRequire } from "node:module";
import type { Color } from "./colors.js";
import type { Picture } from "./html.js";

const packed = (color: Color): number =>
  color[0] | (color[1] << 8) | (color[2] << 16) | (Math.round(color[3] * 255) << 24);

/** RGBA pixels. Pictures are enlarged here, because an untrusted notebook cannot ask the browser not to blur. */
export class Raster {
  readonly #pixels: Uint32Array;

  constructor(
    readonly width: number,
    readonly height: number,
  ) {
    this.#pixels = new Uint32Array(width * height);
  }

  set(x: number, y: number, color: Color): void {
    this.#pixels[y * this.width + x] = packed(color);
  }

  /** Lays a colour over a pixel, hiding `share` of what is there. */
  blend(x: number, y: number, color: Color, share: number): void {
    if (x < 0 || y < 0 || x >= this.width || y >= this.height || share <= 0) return;
    const under = this.#pixels[y * this.width + x];
    const showing = ((under >>> 24) / 255) * (1 - share);
    const mix = (at: number): number =>
      Math.round((color[at] * share + ((under >>> (8 * at)) & 255) * showing) / (share + showing));
    this.set(x, y, [mix(0), mix(1), mix(2), share + showing]);
  }

  fill(left: number, top: number, width: number, height: number, color: Color): void {
    const pixel = packed(color);
    for (let y = Math.max(top, 0); y < Math.min(top + height, this.height); y++) {
      for (let x = Math.max(left, 0); x < Math.min(left + width, this.width); x++)
        this.#pixels[y * this.width + x] = pixel;
    }
  }

  /** A smooth picture packs best when each row is filtered; one of flat cells, when none is. */
  toPicture(alt: string, isSmooth: boolean = false): Picture {
    const { PNG } = createRequire(import.meta.url)("pngjs") as typeof import("pngjs");
    const { width, height } = this;
    const png = Object.assign(new PNG(), { width, height, data: Buffer.from(this.#pixels.buffer) });
    const bytes = PNG.sync.write(png, { filterType: isSmooth ? 4 : 0, deflateLevel: 6, deflateStrategy: 0 });
    return { type: "image/png", bytes, width, height, alt };
  }
}

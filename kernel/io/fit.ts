// Where a picture lies in a frame of another size.

export const FITS = ["fill", "cover", "contain"] as const;
/** "fill" stretches, "cover" crops, and "contain" adds bars. */
export type Fit = (typeof FITS)[number];

/** Where something starts that is centred with `gap` pixels to spare. Pillow rounds half a pixel to even. */
export const centred = (gap: number): number => (gap >> 1) + Number(gap % 4 === 3);

/** Along one axis: a picture of `source` pixels becomes `length`, from `offset` on, in a frame of `frame`. */
export interface Fitted {
  readonly source: number;
  readonly length: number;
  /** Negative where the picture is cropped. */
  readonly offset: number;
  readonly frame: number;
}

export function fitInto(picture: readonly number[], frames: readonly number[], fit: Fit): Fitted[] {
  const scale = Math[fit === "cover" ? "max" : "min"](...frames.map((frame, axis) => frame / picture[axis]));
  return frames.map((frame, axis) => {
    const source = picture[axis];
    const length = fit === "fill" ? frame : Math.max(Math.round(source * scale), 1);
    return { source, length, offset: length > frame ? -centred(length - frame) : centred(frame - length), frame };
  });
}

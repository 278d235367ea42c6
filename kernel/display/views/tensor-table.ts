import { isFloat, type Complex, type Scalar } from "../../graph/dtype.js";
import { formatInFull, formatScalar } from "../../tensor/format.js";
import { scalarReader } from "../../graph/host/elements.js";
import { extentOf, type Statistics } from "../../tensor/statistics.js";
import type { Tensor } from "../../tensor/tensor.js";
import { BLUE, css, INFINITY_COLOR, NAN_COLOR, ORANGE } from "../core/colors.js";
import { facets } from "../charts/facets.js";
import { BARE, MONO, tag } from "../core/html.js";

export function fitsTable({ shape, size }: Tensor): boolean {
  const [matrices, rows, columns] = extentOf(shape);
  return matrices <= 8 && rows <= 16 && columns <= 16 && size <= 200;
}

/** The numbers themselves, shaded by sign and size. */
export function tensorTable(tensor: Tensor, { min, max }: Statistics): string {
  const { shape, dtype } = tensor;
  const [matrices, rows, columns] = extentOf(shape);
  const scalarAt = scalarReader(tensor.data(), dtype);
  const reach = Math.max(-min, max) || 1;
  const fill = (x: number): string => {
    if (!Number.isFinite(x)) return css(Number.isNaN(x) ? NAN_COLOR : INFINITY_COLOR, 0.5);
    return x === 0 ? css(INFINITY_COLOR, 0.06) : css(x < 0 ? BLUE : ORANGE, 0.08 + (0.5 * Math.abs(x)) / reach);
  };
  const spacing = "border:none;padding:3px 9px;text-align:right";
  const inFull = (x: Scalar | Complex): string => {
    if (typeof x === "object") return `re ${formatInFull(x.re, dtype)}, im ${formatInFull(x.im, dtype)}`;
    return isFloat(dtype) && !Number.isSafeInteger(x) ? formatInFull(x as number, dtype) : String(x);
  };
  const cell = (x: Scalar | Complex): string => {
    const background = fill(typeof x === "object" ? Math.hypot(x.re, x.im) : Number(x));
    return tag("td", `${spacing};background:${background}`, formatScalar(x, dtype, 4), { title: inFull(x) });
  };
  const label = (index: number | string): string => tag("td", `${spacing};font-size:10px;opacity:0.55`, String(index));
  const times = (length: number, make: (index: number) => string): string[] =>
    Array.from({ length }, (_, i) => make(i));
  const line = (row: number | string, cells: string[]): string =>
    tag("tr", BARE, [shape.length > 1 ? label(row) : "", ...cells]);

  const tables = times(matrices, (matrix) => {
    const body = times(rows, (row) =>
      line(
        row,
        times(columns, (c) => cell(scalarAt((matrix * rows + row) * columns + c))),
      ),
    );
    const style = `${MONO};font-size:12px;border:none;border-collapse:separate;border-spacing:2px;margin:0;width:auto`;
    return tag("table", style, [line("", times(columns, label)), ...body]);
  });
  return facets(shape, tables, 1, matrices);
}

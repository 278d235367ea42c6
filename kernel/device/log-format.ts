// printf's formats, with OpenCL's vector specifier, which Metal's os_log shares.

export type LogValue = number | bigint;

const specifier = /%([-+ #0]*)(\d{0,3})(?:\.(\d{0,2}))?(?:v([234]))?(hh|hl|h|ll|l|z)?([diuxXofFeEgGcp%])/g;

function exponential(value: number, precision: number): string {
  return value.toExponential(precision).replace(/e([+-])(\d)$/, "e$10$2");
}

function formatFloat(value: number, conversion: string, precision: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : "inf";
  // toFixed turns to exponents at 1e21.
  if (conversion === "f")
    return value < 1e21 ? value.toFixed(precision) : `${BigInt(value)}${(0).toFixed(precision).slice(1)}`;
  if (conversion === "e") return exponential(value, precision);
  const digits = precision || 1;
  const exponent = Number(value.toExponential(digits - 1).split("e")[1]);
  const text =
    exponent < -4 || exponent >= digits
      ? exponential(value, digits - 1)
      : value.toFixed(Math.min(digits - 1 - exponent, 100));
  return text.replace(/(\.\d*?)0*(e|$)/, "$1$2").replace(/\.(e|$)/, "$1");
}

function formatValue(
  value: LogValue,
  flags: string,
  width: number,
  precision: string | undefined,
  length: string,
  conversion: string,
): string {
  const kind = conversion.toLowerCase();
  let negative = false;
  let digits: string;
  if ("feg".includes(kind)) {
    negative = value < 0 || Object.is(value, -0);
    digits = formatFloat(Math.abs(Number(value)), kind, Number(precision ?? 6));
  } else {
    const whole = typeof value === "bigint" ? value : BigInt(Number.isFinite(value) ? Math.trunc(value) : 0);
    const bits = /^(ll?|z)$/.test(length) || kind === "p" ? 64 : 32;
    const integer = "di".includes(kind) ? BigInt.asIntN(bits, whole) : BigInt.asUintN(bits, whole);
    negative = integer < 0n;
    digits = (negative ? -integer : integer)
      .toString(kind === "o" ? 8 : "xp".includes(kind) ? 16 : 10)
      .padStart(Number(precision ?? 0), "0");
    if (kind === "c") digits = String.fromCharCode(Number(integer));
  }
  const radix = kind === "p" || (kind === "x" && flags.includes("#")) ? "0x" : "";
  const prefix = (negative ? "-" : (/[+ ]/.exec(flags)?.[0] ?? "")) + radix;
  const padded = flags.includes("-")
    ? (prefix + digits).padEnd(width)
    : (prefix + digits.padStart(flags.includes("0") ? width - prefix.length : 0, "0")).padStart(width);
  return kind === conversion ? padded : padded.toUpperCase();
}

/** A vector's lanes stand one by one in `values`. */
export function formatLogMessage(format: string, values: readonly LogValue[]): string {
  let next = 0;
  return format.replace(specifier, (whole, flags, width, precision, lanes = "1", length = "", conversion) => {
    if (conversion === "%") return "%";
    const taken = values.slice(next, (next += Number(lanes)));
    return taken.length === 0
      ? whole
      : taken.map((value) => formatValue(value, flags, Number(width), precision, length, conversion)).join(",");
  });
}

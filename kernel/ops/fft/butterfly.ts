// MSL for the Fourier transform of a few float2 variables, with no loop.

const literal = (x: number): string => `${x.toExponential()}f`;

/** −i times a variable. */
const quarterTurn = (z: string): string => `float2(${z}.y, -${z}.x)`;

/** A variable times e^(−2πi × turns). */
function turned(z: string, turns: number): string {
  if (turns === 0) return z;
  if (turns === 1 / 4) return quarterTurn(z);
  const angle = 2 * Math.PI * turns;
  return `${literal(Math.cos(angle))} * ${z} + ${literal(Math.sin(angle))} * ${quarterTurn(z)}`;
}

/** The statements, and the variables that then hold the transform of `inputs`. */
export function butterfly(inputs: readonly string[]): { statements: string; outputs: readonly string[] } {
  const lines: string[] = [];
  const named = (expression: string): string => {
    lines.push(`float2 t${lines.length} = ${expression};`);
    return `t${lines.length - 1}`;
  };

  const ofEvenLength = (xs: readonly string[]): string[] => {
    const [even, odd] = [0, 1].map((parity) => transform(xs.filter((_, at) => at % 2 === parity)));
    const rotated = odd.map((z, k) => named(turned(z, k / xs.length)));
    return ["+", "-"].flatMap((sign) => even.map((z, k) => named(`${z} ${sign} ${rotated[k]}`)));
  };

  // Elements j and n − j share a cosine, and so do outputs k and n − k.
  const ofOddLength = (xs: readonly string[]): string[] => {
    const half = Array.from({ length: (xs.length - 1) / 2 }, (_, at) => at + 1);
    const [sums, differences] = ["+", "-"].map((sign) => half.map((j) => named(`${xs[j]} ${sign} ${xs.at(-j)}`)));
    const weighted = (terms: string[], wave: (angle: number) => number, k: number): string =>
      half.map((j) => `${literal(wave((2 * Math.PI * j * k) / xs.length))} * ${terms[j - 1]}`).join(" + ");
    const outputs = [named([xs[0], ...sums].join(" + "))];
    for (const k of half) {
      const cosines = named(`${xs[0]} + ${weighted(sums, Math.cos, k)}`);
      const sines = quarterTurn(named(weighted(differences, Math.sin, k)));
      outputs[k] = named(`${cosines} + ${sines}`);
      outputs[xs.length - k] = named(`${cosines} - ${sines}`);
    }
    return outputs;
  };

  const transform = (xs: readonly string[]): readonly string[] =>
    xs.length === 1 ? xs : xs.length % 2 === 0 ? ofEvenLength(xs) : ofOddLength(xs);

  const outputs = transform(inputs);
  return { statements: lines.join("\n"), outputs };
}

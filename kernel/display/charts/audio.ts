// display.audio: a player, and a waveform for where nothing plays.

import { encodeWaveFromFloat32Channels } from "@echogarden/wave-codec";
import { formatCount, formatNumber } from "../../base/numbers.js";
import { checkInteger, isList } from "../../base/validate.js";
import { formatShape, sizeOf } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { BLUE, css } from "../core/colors.js";
import { bold, card, escape, image, note, svgPicture, tag } from "../core/html.js";
import { isPlainObject } from "../core/records.js";
import { checkChart } from "./chart.js";
import { type Numbers, numbersOf, rangeOf } from "./series.js";
import { blocks } from "./sparkline.js";

type Samples = Numbers | readonly Numbers[];
/** [frames] or [channels, frames], or what `tensor.fromAudio` gives. */
export type AudioData =
  | Samples
  | {
      /** [frames], or [channels, frames]. */
      readonly samples: Samples;
      /** Samples a second. It has no default. */
      readonly sampleRate: number;
    };

export interface PlayerOptions {
  /** Samples a second. By default, that of what `tensor.fromAudio` gave; samples alone need it. */
  readonly sampleRate?: number;
  /** Written above the waveform. */
  readonly title?: string;
}

const NAME = "display.audio";
const MOST_CHANNELS = 8;
const MOST_SAMPLES = 32_000_000;
/**
 * A sanitised export prints an audio element as markup. It keeps classes and drops styles, and JupyterLab's style sheet
 * hides this class.
 */
const HIDDEN_IN_EXPORTS = "jp-FileSize-hidden";
const [WIDTH, LANE, TEXT_WIDTH] = [640, 56, 40];

function checkSize(shape: readonly number[]): void {
  if (shape.length === 0 || shape.length > 2 || (shape.length === 2 && shape[0] > MOST_CHANNELS)) {
    const hint = shape.length === 2 && shape[1] <= MOST_CHANNELS ? " Transpose it." : "";
    const takes = `[frames], or [channels, frames] with up to ${MOST_CHANNELS} channels`;
    throw new RangeError(`${NAME}: expected ${takes}, but the shape is ${formatShape(shape)}.${hint}`);
  }
  const size = sizeOf(shape);
  if (size === 0) throw new RangeError(`${NAME}: there are no samples.`);
  if (size > MOST_SAMPLES) {
    const counts = `${formatCount(size)} samples are past the limit of ${formatCount(MOST_SAMPLES)}`;
    throw new RangeError(`${NAME}: ${counts}, since the notebook holds them. Play a slice.`);
  }
}

function channelsOf(samples: unknown): Float32Array[] {
  let rows: unknown[] = [samples];
  if (samples instanceof Tensor) {
    checkSize(samples.shape);
    if (samples.shape.length === 2) rows = Array.from({ length: samples.shape[0] }, (_, row) => samples.slice(row));
  } else if (isList(samples)) {
    const first = samples[0];
    const frames = isList(first) ? first.length : first instanceof Tensor && first.size > 1 ? first.size : undefined;
    checkSize(frames === undefined ? [samples.length] : [samples.length, frames]);
    if (frames !== undefined) rows = Array.from(samples);
  }
  const channels = rows.map((row) => new Float32Array(numbersOf(NAME, row)));
  for (const channel of channels) {
    if (channel.length !== channels[0].length) throw new RangeError(`${NAME}: the channels differ in length.`);
    const at = channel.findIndex((x) => !Number.isFinite(x));
    if (at >= 0) throw new RangeError(`${NAME}: sample ${formatCount(at)} is ${channel[at]}, which cannot be played.`);
  }
  return channels;
}

/** The least and greatest of each of `count` runs. A run takes in the next one's first sample, so that they join. */
function envelope(samples: Float32Array, count: number): [min: number, max: number][] {
  const edge = (run: number): number => Math.floor((run * samples.length) / count);
  return Array.from({ length: count }, (_, run) => rangeOf(samples.subarray(edge(run), edge(run + 1) + 1)));
}

function waveform(channels: readonly Float32Array[], peak: number): string {
  const strokes = channels.flatMap((samples, lane) => {
    const y = (x: number): number => LANE * (lane + 0.5 - (0.45 * x) / peak);
    return envelope(samples, WIDTH).map(
      ([min, max], x) => `M${x + 0.5} ${(y(max) - 0.5).toFixed(1)}V${(y(min) + 0.5).toFixed(1)}`,
    );
  });
  return `<path d="${strokes.join("")}" stroke="${css(BLUE)}"/>`;
}

/** They are two outputs, since the waveform is sent as a picture. */
export function drawAudio(
  data: AudioData,
  options: PlayerOptions,
): Record<"waveform" | "player", Record<string, string>> {
  checkChart(NAME, options, ["sampleRate", "title"]);
  const given: Record<string, unknown> = isPlainObject(data) && "samples" in data ? data : { samples: data };
  const rate = options.sampleRate ?? given.sampleRate;
  if (rate === undefined) throw new TypeError(`${NAME}: give the rate, as in ${NAME}(samples, { sampleRate: 16000 }).`);
  // Chromium plays no others.
  const sampleRate = checkInteger(NAME, "sampleRate", rate, 3000, 768_000);
  const channels = channelsOf(given.samples);
  const peak = Math.max(...channels.flatMap((samples) => rangeOf(samples)).map(Math.abs));
  const played = peak > 1 ? channels.map((samples) => samples.map((x) => x / peak)) : channels;
  const remark = peak > 1 ? "Scaled down to a peak of 1, so that it does not clip." : "";
  const facts = [
    `${formatNumber(channels[0].length / sampleRate, 4)} s`,
    `${formatCount(sampleRate)} Hz`,
    ["mono", "stereo"][channels.length - 1] ?? `${channels.length} channels`,
    `peak ${formatNumber(peak, 3)}`,
  ].join(", ");
  const title = String(options.title ?? "");
  const words = `Audio${title && ` of ${title}`}: ${facts}`;
  const picture = image(svgPicture(WIDTH, LANE * channels.length, waveform(channels, peak || 1), words));
  const wav = Buffer.from(encodeWaveFromFloat32Channels(played, sampleRate)).toString("base64");
  // An untrusted notebook keeps the src of an audio element, but not a source element inside it.
  const player = tag("audio", `display:block;width:${WIDTH}px;max-width:100%;height:36px;margin-top:4px`, "", {
    controls: "controls",
    src: `data:audio/wav;base64,${wav}`,
  });
  const loudness = (samples: Float32Array): string =>
    blocks(envelope(samples, TEXT_WIDTH).map(([min, max]) => Math.max(-min, max) / (peak || 1)));
  return {
    waveform: {
      "text/html": card([title && bold(title), escape(facts)], picture + (remark && note(remark))),
      "text/plain": [words, ...channels.map(loudness), remark].join("\n").trimEnd(),
    },
    player: { "text/html": tag("div", "display:block", player, { class: HIDDEN_IN_EXPORTS }), "text/plain": "" },
  };
}

import { checkInteger } from "../../base/validate.js";
import { checkReal, isInteger } from "../../graph/dtype.js";
import { formatCount } from "../../base/numbers.js";
import { Tensor } from "../../tensor/tensor.js";
import { countNumbers } from "./bins.js";
import { CHART_OPTIONS, type ChartOptions, checkChart, drawChart } from "./chart.js";
import { measure } from "./measure.js";
import { checkResolution, formatPlotted, type Numbers, numbersOf, rangeOf } from "./series.js";
import { textHistogram } from "./sparkline.js";

export interface HistogramOptions extends Omit<ChartOptions, "logX"> {
  /** How many bins: 40 by default. */
  readonly bins?: number;
}

const OPERATION = "display.histogram";

interface Spread {
  readonly size: number;
  readonly finite: number;
  readonly min: number;
  readonly max: number;
  count(bins: number): number[];
}

function onDevice(data: Tensor): Spread {
  checkReal(OPERATION, data.dtype);
  const { whole, count } = measure(data);
  if (isInteger(data.dtype)) checkResolution(OPERATION, [whole.min, whole.max]);
  return { ...whole, size: data.size, count };
}

function onHost(data: Numbers): Spread {
  const numbers = numbersOf(OPERATION, data);
  const [min, max] = rangeOf(numbers);
  const count = (bins: number): number[] => countNumbers(numbers, min, max, bins);
  return { size: numbers.length, finite: count(1)[0], min, max, count };
}

export function drawHistogram(data: Numbers, options: HistogramOptions): Record<string, string> {
  checkChart(OPERATION, options, ["bins", ...CHART_OPTIONS.filter((name) => name !== "logX")]);
  const bins = checkInteger(OPERATION, "bins", options.bins ?? 40, 1, 1000);
  const { size, finite, min, max, count } = data instanceof Tensor && data.size > 0 ? onDevice(data) : onHost(data);
  const [low, high] = min < max ? [min, max] : min === max ? [min - 0.5, max + 0.5] : [0, 1];
  const counts = min < max ? count(bins) : Array.from({ length: bins }, (_, bin) => (bin === bins >> 1 ? finite : 0));
  const hidden = size - finite;

  // Drawn as a stepped line, since ECharts' bars on a numeric axis would not line up with the bins' edges.
  const floor = options.logY ? 0.5 : 0;
  const steps = [...counts, counts.at(-1)!].map((count, bin) => [
    low * (1 - bin / bins) + high * (bin / bins),
    count || floor,
  ]);
  const series = [
    {
      name: "",
      type: "line",
      step: "end",
      data: steps,
      showSymbol: false,
      lineStyle: { width: 1.2 },
      areaStyle: { opacity: 0.55, origin: "start" },
    },
  ];
  const range = `from ${formatPlotted(low, 4)} to ${formatPlotted(high, 4)}`;
  const alt = `Histogram of ${options.title ? `${options.title}: ` : ""}${formatCount(finite)} values ${range}`;
  const remark = hidden > 0 ? `${formatCount(hidden)} left out: not finite.` : "";
  return {
    "text/html": drawChart(
      { series, xAxis: { scale: true }, yAxis: {}, alt, remark },
      { ...options, yLabel: options.yLabel ?? "count" },
    ),
    "text/plain": `${alt}\n|${textHistogram(counts, 40)}|\n${remark}`.trimEnd(),
  };
}

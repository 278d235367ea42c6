import { checkInteger } from "../tensor/arguments.js";
import { formatCount, formatNumber } from "../tensor/numbers.js";
import { merge, pool } from "../tensor/statistics.js";
import { Tensor } from "../tensor/tensor.js";
import { countElements, countNumbers } from "./bins.js";
import { CHART_OPTIONS, type ChartOptions, checkChart, drawChart } from "./chart.js";
import { type Numbers, numbersOf, rangeOf } from "./series.js";
import { textHistogram } from "./sparkline.js";

export interface HistogramOptions extends Omit<ChartOptions, "logX"> {
  /** 40 by default. */
  readonly bins?: number;
}

export function drawHistogram(data: Numbers, options: HistogramOptions): Record<string, string> {
  const operation = "display.histogram";
  checkChart(operation, options, ["bins", ...CHART_OPTIONS.filter((name) => name !== "logX")]);
  const bins = checkInteger(operation, "bins", options.bins ?? 40, 1, 1000);
  const source =
    data instanceof Tensor && data.size > 0 ? Tensor.valueFor(operation, data) : numbersOf(operation, data);
  const isOnHost = source instanceof Float64Array;
  const whole = isOnHost ? undefined : merge(pool(source, [8, 32, 32]).cells);
  let [low, high] = isOnHost ? rangeOf(source) : [whole!.min, whole!.max];
  if (low > high) [low, high] = [0, 1];
  if (low === high) [low, high] = [low - 0.5, high + 0.5];
  const counts = isOnHost ? countNumbers(source, low, high, bins) : countElements(source, low, high, bins);
  const total = counts.reduce((sum, count) => sum + count);
  const hidden = (isOnHost ? source.length : source.size) - total;

  // Steps, since bars on an axis of numbers would not meet its edges.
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
  const range = `from ${formatNumber(low, 4)} to ${formatNumber(high, 4)}`;
  const alt = `Histogram of ${options.title ? `${options.title}: ` : ""}${formatCount(total)} values ${range}`;
  const remark = hidden > 0 ? `${formatCount(hidden)} left out: not finite.` : "";
  return {
    "text/html": drawChart({ series, xAxis: { scale: true }, yAxis: {}, alt, remark }, { yLabel: "count", ...options }),
    "text/plain": `${alt}\n|${textHistogram(counts, 40)}|\n${remark}`.trimEnd(),
  };
}

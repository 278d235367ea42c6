// What a kernel and its hosts hold, and whether that grows.
import { mappings, openFiles, processesIn } from "../support/processes.js";

const MB = 2 ** 20;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** Code loads, and V8's heaps and the buffer pool grow to their working size, for about half as many. */
const FEWEST_CELLS_TO_JUDGE = 8000;

/** How much each figure may rise, from the third quarter of a run to the last. History keeps each cell's text. */
const allowedRise = (cellsBetween) => ({
  "kernel, MB": 12 + (1500 * cellsBetween) / MB,
  "hosts, MB": 8,
  // It is kept for reuse, so it follows the highest peak so far, in slabs of 32.
  "shared memory, MB": 64,
  "device memory, MB": 16,
  "JavaScript heap, MB": 1.5 + (500 * cellsBetween) / MB,
  // One host's worth: on cuda the checker has its own, which comes and goes.
  descriptors: 6,
  mappings: 200,
  threads: 2,
  processes: 1,
});

/** Garbage is never collected for the measurement's sake: a user's kernel has to do that by itself. */
export async function measure(kernel) {
  const inside = "`${metal.device.allocatedSize} ${process.memoryUsage().heapUsed}`";
  const [device, heap] = (await kernel.evaluate(inside)).slice(1, -1).split(" ");
  const all = processesIn(kernel.folder);
  const main = all.find(({ pid }) => pid === kernel.process.pid);
  const hosts = all.filter(({ name }) => name === "metalbook-host");
  const ours = [main, ...hosts];
  return {
    "kernel, MB": main.privateBytes / MB,
    "hosts, MB": sum(hosts.map(({ privateBytes }) => privateBytes)) / MB,
    "shared memory, MB": sum(openFiles(main.pid).map(({ path, bytes }) => (path.includes("memfd:") ? bytes : 0))) / MB,
    "device memory, MB": device / MB,
    "JavaScript heap, MB": heap / MB,
    descriptors: sum(ours.map(({ pid }) => openFiles(pid).length)),
    mappings: sum(ours.map(({ pid }) => mappings(pid).length)),
    threads: sum(ours.map(({ threads }) => threads)),
    processes: all.length,
  };
}

/** A row for each figure, with its least value in each quarter. Garbage comes and goes, and a leak lifts that floor. */
export function summarize(samples, cells) {
  const quarter = (index) => samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4);
  return Object.entries(allowedRise(cells / 4)).map(([name, allowed]) => {
    const floors = [0, 1, 2, 3].map((index) => Math.min(...quarter(index).map((sample) => sample[name])));
    const peak = Math.max(...samples.map((sample) => sample[name]));
    const verdict = floors[3] - floors[2] <= allowed ? "flat" : cells < FEWEST_CELLS_TO_JUDGE ? "too few" : "GROWS";
    return { name, floors, peak, verdict };
  });
}

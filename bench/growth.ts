// How the time of a program grows at ten times its size. A ratio near 10 is proportional, and one near 100 quadratic.
import { metal } from "metalbook";
import { JOBS, type Job } from "./growth/jobs.js";

const FACTOR = 10;

/** The first run has to plan, and the best of the others does not. */
function timesOf(job: Job, count: number): [first: number, again: number] {
  const [first, ...others] = Array.from({ length: 3 }, () => {
    const start = performance.now();
    job.run(count).sum().item();
    return performance.now() - start;
  });
  return [first, Math.min(...others)];
}

const rounded = (number: number): number => Number(number.toPrecision(3));

export async function run(): Promise<void> {
  const [wanted, usual] = [new RegExp(process.env.METALBOOK_BENCH ?? ""), metal.device];
  const jobs = Object.entries(JOBS).filter(([name]) => wanted.test(name));
  for (const device of process.env.METALBOOK_DEVICE ? [metal.device] : metal.devices()) {
    metal.use(device.backend);
    const rows = jobs.map(([name, job]) => {
      // A neighbouring size compiles the shaders, which would flatter the ratio.
      job
        .run(job.count + 8)
        .sum()
        .item();
      const [small, large] = [timesOf(job, job.count), timesOf(job, FACTOR * job.count)];
      const row = {
        n: job.count,
        "ms at n": rounded(small[1]),
        "ms at 10 n": rounded(large[1]),
        ratio: rounded(large[1] / small[1]),
        "ratio of first runs": rounded(large[0] / small[0]),
      };
      return [name, row] as const;
    });
    console.log(device.name);
    console.table(Object.fromEntries(rows.sort(([, a], [, b]) => b.ratio - a.ratio)));
  }
  metal.use(usual.backend);
}

// Loaded with --import, this gives Linux a "metal" device: the real back end, over a stand-in for native/apple that
// works on the cpu device. It runs none of Apple's code. It is as strict as Apple's documentation, and as late: a batch
// runs only when it is waited for, so that a missing wait gives a wrong answer.
import "metalbook";
import * as cpu from "#kernel/backends/cpu/backend.js";
import { findDevices } from "#kernel/backends/metal/backend.js";
import { provideBackends } from "#kernel/device/metal.js";
import { untraced } from "#kernel/graph/tracing.js";
import { standInForCoreML } from "./stand-in-core-ml.js";
import { standInForMetal } from "./stand-in-metal.js";

export const standIn = {
  hasFinished: ({ job }) => !job.isRunning,
  takeResult({ job }) {
    if (job.error) throw new Error(job.error.message);
    return job.result;
  },
  release({ object }) {
    object.isReleased = true;
    object.onRelease?.();
  },
  systemVersion: () => "0.0 (stand-in)",
};

/** Makes a job of a function, which may be async. */
function asJob(work) {
  return (call) => {
    const job = {};
    try {
      job.result = work(call);
    } catch (error) {
      job.error = error;
    }
    if (!(job.result instanceof Promise)) return job;
    job.isRunning = true;
    job.result.then(
      (result) => Object.assign(job, { result, isRunning: false }),
      (error) => Object.assign(job, { error, isRunning: false }),
    );
    return job;
  };
}

// Its work on the cpu device stands for an addon's, which no trace or profile could see.
for (const [name, work] of Object.entries({ ...standInForMetal(asJob), ...standInForCoreML(asJob) }))
  standIn[name] = typeof work === "function" ? (...args) => untraced(() => work.apply(standIn, args)) : work;
provideBackends({
  cpu: cpu.findDevices,
  cuda() {
    throw new Error("A Mac has none.");
  },
  metal: () => findDevices(standIn),
});

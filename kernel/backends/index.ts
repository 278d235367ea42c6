// Importing this makes the backends' devices available. `device/` cannot import them, since they depend on it.
import { provideQueuedWork } from "../base/queued-work.js";
import { firstChecks } from "../device/inspection/first-checks.js";
import { knownDevices, provideBackends } from "../device/metal.js";
import * as cpu from "./cpu/backend.js";
import * as cuda from "./cuda/backend.js";
import * as apple from "./metal/backend.js";

provideBackends({
  cpu: cpu.findDevices,
  cuda: cuda.findDevices,
  metal: apple.findDevices,
});

firstChecks.findChecker = () => cpu.findDevices()[0];

provideQueuedWork({
  finish() {
    for (const device of knownDevices()) device.finish();
  },
  finishChecks: (patienceMs) => firstChecks.finish(patienceMs),
  cancel() {
    for (const device of knownDevices()) device.cancel();
    firstChecks.cancel();
  },
});

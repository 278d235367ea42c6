// Importing this makes the backends' devices available. `device/` cannot import them, since they depend on it.
import { provideQueuedWork } from "../base/queued-work.js";
import { knownDevices, provideBackends } from "../device/metal.js";
import * as cpu from "./cpu/backend.js";
import * as cuda from "./cuda/backend.js";
import * as apple from "./metal/backend.js";

provideBackends({
  cpu: cpu.findDevices,
  cuda: cuda.findDevices,
  metal: apple.findDevices,
});

provideQueuedWork({
  finish() {
    for (const device of knownDevices()) device.finish();
  },
  cancel() {
    for (const device of knownDevices()) device.cancel();
  },
});

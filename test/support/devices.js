import { metal } from "metalbook";
import { missingDevices, resolveDevice } from "#kernel/device/metal.js";

/** Declares a suite once for each back end. `device()` gives its Device; an absent back end's tests are skipped. */
export function onEveryDevice(suite, backends = ["cpu", "cuda", "metal"]) {
  for (const backend of backends) {
    describe(`on ${backend}`, () => {
      let previous;
      before(function () {
        if (missingDevices().some((missing) => missing.backend === backend)) this.skip();
        previous = metal.device;
        metal.use(backend);
      });
      after(() => previous && metal.use(previous));
      suite(() => resolveDevice(backend));
    });
  }
}

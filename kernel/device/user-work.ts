// An interrupt or a fault drops users' queued dispatches, while our own work goes on with whatever they left unwritten.
import type { Device } from "./device.js";

const unconfirmed = new Set<Device>();

export function noteUserWork(device: Device): void {
  unconfirmed.add(device);
}

/** Call before results replace a model's weights or statistics. Throws the error of a dispatch that failed. */
export function finishUserWork(): void {
  for (const device of unconfirmed) {
    device.waitFor(undefined);
    unconfirmed.delete(device);
  }
}

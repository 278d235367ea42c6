// The kernel's one way to the library. Each part is loaded when a cell first needs it, so the kernel starts without any.
import { setImmediate } from "node:timers/promises";
import { lazyModule } from "../base/lazy.js";
import { withoutSeed } from "../base/provenance/math-random.js";
import { queuedWork } from "../base/queued-work.js";
import type { FirstCheck } from "../device/inspection/first-checks.js";
import type { Artist, Drawer } from "../display/core/bundle.js";
import type { Display } from "../display/core/display.js";
import { isRecords } from "../display/core/records.js";
import type { Drawings, Extras } from "../display/extras.js";
import type { Stage } from "../display/widgets/interact.js";
import type { DownloadProgress } from "../io/download-listener.js";
import { INCIDENTAL, metadataFor } from "../notebook/fingerprint/metadata.js";
import type { RecordedLibrary } from "../notebook/recording/recorder.js";
import type { LibraryExports } from "./library-names.js";

interface Parts {
  "../index.js": LibraryExports;
  "../backends/index.js": object;
  "../device/metal.js": Pick<LibraryExports, "metal">;
  "../tensor/index.js": Pick<LibraryExports, "tensor" | "Tensor">;
  "../nn/index.js": Pick<LibraryExports, "nn" | "Module">;
  "../generate/index.js": Pick<LibraryExports, "sampling" | "Distribution">;
  "../experiment/index.js": Pick<LibraryExports, "experiment">;
  "./metal-cells.js": typeof import("./metal-cells.js");
  "../base/provenance/provenance.js": typeof import("../base/provenance/provenance.js");
  "../display/extras.js": typeof import("../display/extras.js");
  "../display/charts/plot.js": typeof import("../display/charts/plot.js");
  "../display/charts/histogram.js": typeof import("../display/charts/histogram.js");
  "../display/charts/labelled-heatmap.js": typeof import("../display/charts/labelled-heatmap.js");
  "../display/charts/attention.js": typeof import("../display/charts/attention.js");
  "../display/charts/audio.js": typeof import("../display/charts/audio.js");
  "../display/charts/pixels.js": typeof import("../display/charts/pixels.js");
  "../display/views/compare-distributions.js": typeof import("../display/views/compare-distributions.js");
  "../display/views/check.js": typeof import("../display/views/check.js");
  "../display/views/draw.js": typeof import("../display/views/draw.js");
  "../display/views/foreign.js": typeof import("../display/views/foreign.js");
  "../display/views/given-table.js": typeof import("../display/views/given-table.js");
  "../display/views/records.js": typeof import("../display/views/records.js");
  "../display/views/tensor-members.js": typeof import("../display/views/tensor-members.js");
  "../display/widgets/progress.js": typeof import("../display/widgets/progress.js");
  "../notebook/fingerprint/plain-data.js": typeof import("../notebook/fingerprint/plain-data.js");
  "../notebook/recording/checking.js": typeof import("../notebook/recording/checking.js");
}

const loaded: Partial<Parts> = {};

function load<Path extends keyof Parts>(path: Path): Parts[Path] {
  return (loaded[path] ??= lazyModule<Parts[Path]>(path, import.meta.url)());
}

/** The part that has an export, after those whose values it gives out. The other exports need the whole library. */
const HOMES: Partial<Record<keyof LibraryExports, (keyof Parts)[]>> = {
  metal: ["../device/metal.js"],
  tensor: ["../tensor/index.js"],
  Tensor: ["../tensor/index.js"],
  nn: ["../tensor/index.js", "../nn/index.js"],
  Module: ["../tensor/index.js", "../nn/index.js"],
  sampling: ["../tensor/index.js", "../generate/index.js"],
  Distribution: ["../tensor/index.js", "../generate/index.js"],
  experiment: ["../tensor/index.js", "../experiment/index.js"],
};

/** ECharts calls Math.random, which must not advance the cells' seeded stream. */
const drawings: Drawings = {
  plot: (...given) => withoutSeed(() => load("../display/charts/plot.js").drawPlot(...given)),
  histogram: (...given) => withoutSeed(() => load("../display/charts/histogram.js").drawHistogram(...given)),
  heatmap: (...given) => load("../display/charts/labelled-heatmap.js").drawHeatmap(...given),
  attention: (...given) => load("../display/charts/attention.js").drawAttention(...given),
  image: (...given) => withoutSeed(() => load("../display/charts/pixels.js").drawImage(...given)),
  audio: (...given) => load("../display/charts/audio.js").drawAudio(...given),
  table: (...given) => load("../display/views/given-table.js").drawGivenTable(...given),
  draws: (...given) => withoutSeed(() => load("../display/views/compare-distributions.js").drawDraws(...given)),
};

export class Library implements Artist, RecordedLibrary {
  readonly #underWay: Promise<unknown>[] = [];

  constructor(private readonly beforeFirstUse: () => void) {}

  /** While this is false, no value can be an instance of one of the library's classes. */
  get isLoaded(): boolean {
    return queuedWork() !== undefined;
  }

  exported<Name extends keyof LibraryExports>(name: Name): LibraryExports[Name] {
    if (!loaded["../backends/index.js"]) this.beforeFirstUse();
    load("../backends/index.js");
    const parts = (HOMES[name] ?? ["../index.js"]).map(load);
    return (parts.at(-1) as LibraryExports)[name];
  }

  get metalCells(): Parts["./metal-cells.js"] {
    return load("./metal-cells.js");
  }

  get provenance(): RecordedLibrary["provenance"] {
    return load("../base/provenance/provenance.js");
  }

  get checking(): RecordedLibrary["checking"] {
    return load("../notebook/recording/checking.js");
  }

  findDevice(): void {
    void this.exported("metal").device;
  }

  finishQueuedWork(): void {
    queuedWork()?.finish();
  }

  finishChecks(patienceMs: number): void {
    queuedWork()?.finishChecks(patienceMs);
  }

  drawFirstCheck(found: object): Record<string, string> {
    return load("../display/views/check.js").drawFirstCheck(found as FirstCheck);
  }

  cancelQueuedWork(): void {
    queuedWork()?.cancel();
  }

  displayExtras(display: Display, stage: Stage): Extras {
    return load("../display/extras.js").createExtras(display, stage, this, drawings);
  }

  /** Only a run with a cold cache shows a download, so the bar is marked for `--check` to ignore. */
  downloadBar(display: Display, name: string, totalBytes: number): DownloadProgress {
    return load("../display/widgets/progress.js").downloadBar(display, () => INCIDENTAL, name, totalBytes);
  }

  readonly draw: Drawer = (value) => {
    if (typeof value !== "object") return undefined;
    const drawn = this.isLoaded ? withoutSeed(() => load("../display/views/draw.js").draw(value)) : undefined;
    if (drawn) return drawn;
    if (isRecords(value)) return load("../display/views/records.js").drawRecords(value);
    if (Array.isArray(value) && !Object.hasOwn(value, "plot")) return undefined;
    const foreign = load("../display/views/foreign.js").drawForeign(value);
    if (foreign instanceof Promise) this.#underWay.push(foreign);
    return foreign;
  };

  /** Resolves once the figures that take time have been shown. A runner would not hear of one that came after its cell. */
  finishDrawings(): Promise<unknown> | undefined {
    if (this.#underWay.length === 0) return undefined;
    return Promise.allSettled(this.#underWay.splice(0)).then(() => setImmediate());
  }

  /** What a debugger lists under one of the library's values, whose own fields are private. */
  readonly membersOf = (value: object): [string, unknown][] | undefined =>
    this.isLoaded ? load("../display/views/tensor-members.js").tensorMembers(value) : undefined;

  readonly plainData = (value: object): unknown =>
    this.isLoaded ? load("../notebook/fingerprint/plain-data.js").plainDataOf(value) : undefined;

  readonly metadataFor: Artist["metadataFor"] = (value) => metadataFor(value, this.plainData);
}

import type * as ml from "../../device/core-ml.js";
import { type Addon, type Handle, finish, finishLater } from "./addon.js";
import { compiledModel } from "./model-cache.js";

class AppleState implements ml.CoreMLState {
  constructor(
    private readonly addon: Addon,
    readonly state: Handle<"state">,
  ) {}

  read(name: string): ml.ArrayOutput {
    return finish(this.addon, this.addon.readState({ state: this.state, name }));
  }

  write(name: string, value: ml.ArrayInput): void {
    finish(this.addon, this.addon.writeState({ state: this.state, name, value }));
  }

  dispose(): void {
    this.addon.release({ object: this.state });
  }
}

export class AppleCoreML implements ml.CoreML {
  constructor(private readonly addon: Addon) {}

  async load(files: ml.ModelFiles, computeUnits: ml.ComputeUnits, functionName?: string): Promise<ml.CoreMLModel> {
    const { addon } = this;
    const compile = (from: string, to: string): Promise<void> => finishLater(addon, addon.compileModel({ from, to }));
    const path = await compiledModel(files, addon.systemVersion({}), compile);
    const model = await finishLater(addon, addon.loadModel({ path, computeUnits, functionName }));
    return {
      describe: () => addon.modelDescription({ model }),
      predict: (inputs, outputs, state?: AppleState) =>
        finish(addon, addon.predict({ model, inputs, outputs, state: state?.state })),
      newState: () => new AppleState(addon, finish(addon, addon.newState({ model }))),
      dispose: () => addon.release({ object: model }),
    };
  }
}

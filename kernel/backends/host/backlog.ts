// Work that waits for a compiler, and all that was queued after it. JavaScript goes on meanwhile, and so asks for the
// next shaders, which then compile side by side. Users' dispatches never wait here, so all of it may be run twice.
import { ShaderError } from "../../msl/shader-error.js";
import { Build } from "./builds.js";

interface Entry {
  readonly build: Build | undefined;
  readonly submit: () => void;
}

const mostEntries = 4096;

export class Backlog {
  private readonly entries: Entry[] = [];

  get isEmpty(): boolean {
    return this.entries.length === 0;
  }

  /** `submit` is called once `build` is done, and after all earlier entries. */
  add(submit: () => void, build?: Build): void {
    const { entries } = this;
    if (entries.length >= mostEntries) this.flush();
    entries.push({ build, submit });
    Build.advance();
    for (; entries.length > 0 && entries[0].build?.isDone !== false; entries.shift()) entries[0].submit();
  }

  /** An entry leaves only once it is submitted, so neither an interrupt nor a full disk loses one. */
  flush(): void {
    const { entries } = this;
    if (entries.length === 0) return;
    for (const { build } of entries) build?.request();
    for (; entries.length > 0; entries.shift()) {
      if (entries[0].build?.isDone === false) this.finish(entries[0].build);
      entries[0].submit();
    }
  }

  /** A compiler that was killed looks like one that found a mistake, so it gets one more chance. */
  private finish(build: Build, isRetry: boolean = false): void {
    try {
      build.finish();
    } catch (error) {
      if (!(error instanceof ShaderError)) throw error;
      if (!isRetry) return this.finish(build, true);
      // Like a shader that faults, it is skipped. It would otherwise hold up the device for good.
      this.entries.splice(0, Infinity, ...this.entries.filter((entry) => entry.build !== build));
      throw error;
    }
  }
}

// Records a run inside the kernel, so that `metalbook run` can repeat it and compare the two.
import { resolve } from "node:path";
import { metadataFor, newFingerprinter } from "../fingerprint/metadata.js";
import type { Fingerprinter, PlainDataOf } from "../fingerprint/fingerprinter.js";
import type { Json } from "../../base/json.js";
import { CellRecords, type Send } from "./cell-records.js";
import type { Checking } from "./checking.js";
import { listenToRun } from "../../base/provenance/events.js";
import { countFiles, portableName, takeRecentFiles } from "../../base/provenance/files.js";
import { hashOf, recording, RUNNER_TARGET } from "../fingerprint/format.js";
import type { CellNotes, CheckSetup, OutputNotes, Question, Report } from "../fingerprint/format.js";
import { replaceMathRandom, resumeSeed } from "../../base/provenance/math-random.js";
import { wasDefaultSeedUsed } from "../../base/provenance/seeds.js";
import { callers, isNodes, isOurs } from "../../base/provenance/spy.js";
import { watchReads } from "../../base/provenance/watch-reads.js";
import { allSaves } from "../../io/save-order.js";

/** The parts of the library that a record needs, each of which is loaded on first use. */
export interface RecordedLibrary {
  readonly isLoaded: boolean;
  readonly plainData: PlainDataOf;
  readonly provenance: typeof import("../../base/provenance/provenance.js");
  readonly checking: typeof import("./checking.js");
  /** Chooses the default device, so that the provenance names it. */
  findDevice(): void;
}

/** The Jupyter comm that `metalbook run` opens. */
interface RunnerComm {
  send(data: Json): void;
  onMessage?(message: { data: Json }): unknown;
}

interface RunnerComms {
  registerTarget(name: string, onOpen: (comm: RunnerComm, message: { data: Json }) => unknown): void;
}

const PRINTERS = ["log", "info", "debug", "warn", "error", "dir", "table"] as const;
/** Past this, a cell's saves have no fingerprints, and `--check` goes by the files themselves. */
const MOST_SAVE_CHARACTERS = 1 << 18;
/** In a front end, a loop that prints must stay quick. Past this, only the text is kept. */
const MOST_PRINTING_WORK = 20_000;

/** The parts of the kernel that make text of a value, and see to its fingerprint themselves. */
const OUR_WRITERS = ["display/", "jupyter/cells/", "notebook/"];

function isUsersText(): boolean {
  for (const script of callers(16)) {
    if (OUR_WRITERS.some((writer) => isOurs(script, writer))) return false;
    if (!isOurs(script) && !isNodes(script)) return true;
  }
  return false;
}

/** What one cell has done besides showing values. */
class CellEffects {
  /** The fingerprint of printed values. Undefined once it has passed `mostWork`. */
  #printed?: Fingerprinter;
  /** From names to fingerprints. */
  readonly #saves = new Map<string, string | undefined>();
  #saveCharacters = 0;

  constructor(
    private readonly library: RecordedLibrary,
    private readonly mostWork: number,
  ) {
    this.#printed = newFingerprinter(library.plainData, true);
  }

  addPrinted(value: unknown): void {
    if (this.#printed && this.#printed.work > this.mostWork) this.#printed = undefined;
    this.#printed?.add(value);
  }

  addSave(path: string, contents?: unknown): void {
    const name = portableName(resolve(path));
    this.#saveCharacters -= this.#saves.get(name)?.length ?? 0;
    const hasRoom = contents !== undefined && this.#saveCharacters < MOST_SAVE_CHARACTERS;
    const fingerprint = hasRoom ? newFingerprinter(this.library.plainData).add(contents).finish() : undefined;
    this.#saves.set(name, fingerprint);
    this.#saveCharacters += fingerprint?.length ?? 0;
  }

  /** Without `isThorough`, printed values get a fingerprint only if their text leaves something out. */
  notes(isThorough: boolean): CellNotes {
    const saves = Array.from(this.#saves, ([name, fingerprint]) => `${JSON.stringify(name)}:${fingerprint ?? null}`);
    return {
      printed: isThorough || this.#printed?.hasUnprinted ? this.#printed?.finish() : undefined,
      saves: saves.length > 0 ? `{${saves.join()}}` : undefined,
    };
  }
}

export class Recorder {
  #current?: CellEffects;
  #records?: CellRecords;
  #checking?: Checking;
  #hasRunner = false;
  #code = "";
  #wasSeedUsed = false;
  /** The provenance that an output of this cell has already. */
  #carried?: string;

  constructor(private readonly library: RecordedLibrary) {}

  /** Whether the cells are run by `metalbook run`, and whether with `--check`. */
  get runner(): "run" | "check" | undefined {
    return this.#checking ? "check" : this.#hasRunner ? "run" : undefined;
  }

  get #effects(): CellEffects {
    return (this.#current ??= new CellEffects(this.library, this.#hasRunner ? Infinity : MOST_PRINTING_WORK));
  }

  start(comms: RunnerComms): void {
    replaceMathRandom();
    watchReads();
    comms.registerTarget(RUNNER_TARGET, (comm, { data }) =>
      this.#serveRunner(comm, data.check as CheckSetup | undefined),
    );
    // Deferred until the session has replaced the console.
    queueMicrotask(() => this.#watchConsole());
    listenToRun({
      recording: (name, { data, metadata }, value) => {
        const notes = metadataFor({ [name]: value }, this.library.plainData);
        this.#records?.keep(name, { data, metadata: { ...metadata, ...notes } });
      },
      saving: (path, contents) => {
        this.#effects.addSave(path, contents);
        return this.#checking?.diversions.divert(path) ?? path;
      },
      stringifying: (tensor) => {
        if (recording.format > 1 && isUsersText()) this.#effects.addPrinted(tensor);
      },
      logging: (text) => this.#checking?.noteLog(text),
      timing: () => this.#checking?.noteTiming(),
    });
  }

  /** Fingerprints printed values, since printed text has no metadata and shows only the corners of a large tensor. */
  #watchConsole(): void {
    for (const name of PRINTERS) {
      const print = console[name] as (...values: unknown[]) => void;
      console[name] = (...values: unknown[]): void => {
        print(...values);
        for (const value of values) if (typeof value === "object") this.#effects.addPrinted(value);
      };
    }
  }

  /** Runs a cell. In a front end, notes that found no output to go with get an empty one, through `show`. */
  async watch<Result>(code: string, cell: () => Promise<Result>, show: Send): Promise<Result> {
    resumeSeed();
    const records = (this.#records = new CellRecords(show));
    const run = (): Promise<Result> => cell().finally(() => records.finish());
    // The kernel is shut down after the last cell, which would drop a save that was not awaited.
    if (this.#hasRunner) return run().finally(allSaves);
    [this.#code, this.#carried, this.#current] = [code, undefined, undefined];
    try {
      return await run();
    } finally {
      const metalbook = this.#takeCellNotes();
      if (metalbook) show({ data: { "text/plain": "" }, metadata: { metalbook } });
    }
  }

  /** Completes the notes of a message that is an output with metadata. */
  withNotes(content: Json): Json {
    const { data, metadata } = content as { data?: Json; metadata?: { metalbook?: OutputNotes } };
    const isClearing = "wait" in content;
    if (isClearing) {
      this.#carried = undefined;
      this.#records?.hearClear();
    }
    if (!data || !metadata) return content;
    const isResult = "execution_count" in content;
    const given = { ...metadata.metalbook, ...(isResult && !this.#hasRunner && this.#takeCellNotes()) };
    const hasProvenance = this.library.isLoaded || wasDefaultSeedUsed() || countFiles() > 0;
    if (!hasProvenance && Object.keys(given).length === 0) return content;
    const provenance = given.provenance ?? (hasProvenance ? this.#briefProvenance() : undefined);
    this.#carried = provenance;
    const textHash = given.fingerprint && hashOf(String(data["text/plain"]));
    const metalbook: OutputNotes = { ...given, format: recording.format, textHash, provenance };
    return { ...content, metadata: { ...metadata, metalbook } };
  }

  #briefProvenance(named?: ReadonlySet<string>): string {
    return JSON.stringify(this.library.provenance.briefProvenance(named));
  }

  /** The current cell's notes, or undefined if they add nothing to what its outputs already carry. */
  #takeCellNotes(): OutputNotes | undefined {
    const { printed, saves } = this.#current?.notes(false) ?? {};
    const { names } = takeRecentFiles();
    // A cell that is run again reads no modules, since they are cached. Its new outputs must still record them.
    const hasInputs = names.size > 0 || (countFiles() > 0 && /\b(?:import|require)\b[^"'\n]*["']\./.test(this.#code));
    const hasSeed = wasDefaultSeedUsed() && !this.#wasSeedUsed;
    [this.#code, this.#wasSeedUsed, this.#current] = ["", wasDefaultSeedUsed(), undefined];
    const provenance = hasInputs || hasSeed || printed || saves ? this.#briefProvenance(names) : this.#carried;
    return printed || saves || provenance !== this.#carried ? { printed, saves, provenance } : undefined;
  }

  #serveRunner(comm: RunnerComm, check: CheckSetup | undefined): void {
    const { library } = this;
    this.#hasRunner = true;
    if (check) this.#checking = new library.checking.Checking(check, (path) => this.#effects.addSave(path));
    comm.onMessage = ({ data }) => {
      const { code, isLast, format } = data as unknown as Question;
      // Only after the last cell, or it would choose the default device before the notebook could.
      if (isLast) library.findDevice();
      const report: Report = {
        provenance: new library.provenance.Provenance(),
        notes: { ...this.#current?.notes(true), format: recording.format },
        observations: this.#checking?.afterCell(code, takeRecentFiles().changedAt),
      };
      this.#current = undefined;
      recording.format = format;
      comm.send({ ...report });
    };
  }
}

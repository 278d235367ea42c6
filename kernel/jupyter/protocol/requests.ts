import { setTimeout as sleep } from "node:timers/promises";
import { History } from "./history.js";
import type { Json } from "../../base/json.js";
import type { ExecuteCall, Execution, Origin } from "./link.js";
import type { MainThread } from "./main-thread.js";
import type { Publisher } from "./publisher.js";
import { PROTOCOL_VERSION, type Received } from "./wire.js";

/** Long enough for the rest of a "Run all" to arrive, so that it stops even when its first cell fails at once. */
const ABORT_GRACE_MILLISECONDS = 15;

/** What the protocol needs from the language. Positions here are string indices, not code points. */
export interface Language {
  info: Json;
  complete(code: string, cursor: number, origin: Origin): Promise<Completions>;
  inspect(code: string, cursor: number, detailed: boolean, origin: Origin): Promise<Json | undefined>;
  debug(request: Json, header: string): Promise<Json>;
  /** Stops whatever keeps the main thread busy, until it has seen the interrupt just sent to it. */
  breakIn(onStuck: () => void): Promise<void>;
  close(): Promise<void>;
}

export interface Completions {
  start: number;
  end: number;
  matches: { text: string; type: string; signature?: string }[];
}

export interface Session {
  main: MainThread;
  iopub: Publisher;
  language: Language;
  interrupt(): Promise<void>;
  /** Marks the execute requests that are waiting as not to be run. */
  abortQueued(): void;
  wasAborted(request: Received): boolean;
}

/** Resolves to the content of the reply, whose status is "ok" unless it says otherwise. */
export type Handler = (request: Received) => Json | Promise<Json>;
type Table = Map<string, Handler>;

export function requestTables(session: Session): { shell: Table; control: Table } {
  const { main, iopub, language } = session;
  const history = new History();
  let count = 0;

  async function execute(request: Received): Promise<Json> {
    const { content, header } = request;
    if (session.wasAborted(request)) return { status: "aborted", execution_count: count };
    const code = codeOf(request);
    const silent = content.silent === true;
    const storeHistory = !silent && content.store_history !== false;
    if (storeHistory) count++;
    if (!silent) iopub.publish("execute_input", header, { code, execution_count: count });

    const origin = { header, silent, allowStdin: content.allow_stdin !== false };
    const userExpressions = (content.user_expressions ?? {}) as Record<string, string>;
    const call: ExecuteCall = { code, count, storeHistory, userExpressions };
    const previous = main.latestCell;
    main.latestCell = origin;
    const execution = await main.call<Execution>("execute", call, origin);
    if (silent) main.latestCell = previous;
    if (storeHistory) history.add(count, code, execution.output);
    await iopub.catchUp();

    const payload = execution.help ? [await page(execution.help, origin)] : [];
    const reply = { execution_count: count, payload, user_expressions: execution.userExpressions };
    if (!execution.error) return reply;
    if (!silent) iopub.publish("error", header, { ...execution.error });
    if (!silent && content.stop_on_error !== false) {
      if (execution.error.ename !== "Interrupted") await sleep(ABORT_GRACE_MILLISECONDS);
      session.abortQueued();
    }
    return { ...reply, status: "error", ...execution.error };
  }

  async function page({ subject, detailed }: NonNullable<Execution["help"]>, origin: Origin): Promise<Json> {
    const data = await language.inspect(subject, subject.length, detailed, origin);
    return { source: "page", data: data ?? { "text/plain": `Nothing is called ${subject}.` }, start: 0 };
  }

  async function complete(request: Received): Promise<Json> {
    const code = codeOf(request);
    const found = await language.complete(code, cursorOf(request), originOf(request));
    const [start, end] = [found.start, found.end].map((index) => Array.from(code.slice(0, index)).length);
    return {
      matches: found.matches.map(({ text }) => text),
      cursor_start: start,
      cursor_end: end,
      metadata: { _jupyter_types_experimental: found.matches.map((match) => ({ start, end, ...match })) },
    };
  }

  async function inspect(request: Received): Promise<Json> {
    const detailed = request.content.detail_level === 1;
    const data = await language.inspect(codeOf(request), cursorOf(request), detailed, originOf(request));
    return { found: data !== undefined, data: data ?? {}, metadata: {} };
  }

  const toComms: Handler = (request) => {
    const { type, content, metadata } = request;
    // Copies, because a frame may be a view of memory that zeromq owns.
    const buffers = request.buffers.map((buffer) => new Uint8Array(buffer));
    return main.call("comm", { type, content, metadata, buffers }, originOf(request));
  };

  const common: Record<string, Handler> = {
    kernel_info_request: () => ({ protocol_version: PROTOCOL_VERSION, ...language.info }),
    shutdown_request: ({ content, header }) => {
      const reply = { status: "ok", restart: content.restart === true };
      iopub.publish("shutdown_reply", header, reply);
      return reply;
    },
  };
  const shell: Record<string, Handler> = {
    ...common,
    execute_request: (request) =>
      execute(request).catch((error: Error) => ({ ...errorReply(error), execution_count: count })),
    complete_request: complete,
    inspect_request: inspect,
    is_complete_request: (request) => main.call("isComplete", codeOf(request), originOf(request)),
    history_request: ({ content }) => ({ history: history.query(content) }),
    comm_info_request: async (request) => ({
      comms: await main.call("listComms", request.content.target_name, originOf(request)),
    }),
    comm_open: toComms,
    comm_msg: toComms,
    comm_close: toComms,
  };
  const control: Record<string, Handler> = {
    ...common,
    interrupt_request: () => {
      void session.interrupt();
      return {};
    },
    debug_request: ({ content, header }) => language.debug(content, header),
  };
  return { shell: new Map(Object.entries(shell)), control: new Map(Object.entries(control)) };
}

export function errorReply(error: Error): Json {
  return { status: "error", ename: error.name, evalue: error.message, traceback: [`${error.name}: ${error.message}`] };
}

function originOf({ header }: Received): Origin {
  return { header, silent: false, allowStdin: false };
}

function codeOf({ type, content }: Received): string {
  if (typeof content.code !== "string") throw new TypeError(`${type} needs a string in content.code`);
  return content.code;
}

/** The protocol counts code points, and JavaScript counts UTF-16 units. */
function cursorOf(request: Received): number {
  const code = codeOf(request);
  const position = request.content.cursor_pos;
  return typeof position === "number" ? Array.from(code).slice(0, Math.max(position, 0)).join("").length : code.length;
}

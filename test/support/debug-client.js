/** Speaks the debug adapter protocol to a kernel, as JupyterLab does. */
export class DebugClient {
  #kernel;
  #exchanges = [];
  #stopsSeen = 0;

  constructor(kernel) {
    this.#kernel = kernel;
  }

  async send(command, parameters = {}) {
    const request = { type: "request", seq: this.#exchanges.length + 1, command, arguments: parameters };
    const exchange = this.#kernel.send("control", "debug_request", request);
    this.#exchanges.push(exchange);
    const { reply } = await exchange.done();
    if (!reply.success) throw new Error(reply.message);
    return reply.body;
  }

  async attach() {
    await this.send("initialize", { linesStartAt1: true });
    await this.send("attach");
    await this.send("configurationDone");
  }

  /** Resolves to the cell's path. */
  async breakAt(code, ...breakpoints) {
    const { sourcePath: path } = await this.send("dumpCell", { code });
    breakpoints = breakpoints.map((line) => (typeof line === "number" ? { line } : line));
    await this.send("setBreakpoints", { source: { path }, breakpoints });
    return path;
  }

  get #stops() {
    return this.#exchanges.flatMap((each) => each.ofType("debug_event")).filter(({ event }) => event === "stopped");
  }

  forgetStops() {
    this.#stopsSeen = this.#stops.length;
  }

  /** Waits for the next stop. Resolves to its reason and its frames. */
  async stopped() {
    const { body } = await this.#kernel.until(() => this.#stops[this.#stopsSeen]);
    this.#stopsSeen++;
    const { stackFrames: frames } = await this.send("stackTrace", { threadId: body.threadId });
    return {
      ...body,
      frames,
      where: frames.map(({ name, line }) => `${name.replace(/^In .*/, "cell")}:${line}`).join(" < "),
    };
  }

  /** Sends a command that resumes, and resolves to where the code stops next. */
  async step(command) {
    await this.send(command, { threadId: 1 });
    return (await this.stopped()).where;
  }

  async variables(variablesReference) {
    const { variables } = await this.send("variables", { variablesReference });
    return Object.fromEntries(variables.map((variable) => [variable.name, variable]));
  }

  async scope(frameId, name) {
    const { scopes } = await this.send("scopes", { frameId });
    return this.variables(scopes.find((scope) => scope.name === name).variablesReference);
  }
}

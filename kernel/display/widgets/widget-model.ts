// The kernel's half of an ipywidgets model, in version 2.1 of their protocol.

export type Json = Record<string, unknown>;

interface Channel {
  readonly id: string;
  send(data: Json): void;
  onMessage?(message: { data: Json }): unknown;
}

export type OpenComm = (target: string, data: Json, extras: { metadata: Json }) => Channel;

function identityOf(name: string): Json {
  const module = name === "Output" ? "output" : name === "Layout" ? "base" : "controls";
  const version = module === "output" ? "1.0.0" : "2.0.0";
  const isStyle = name.endsWith("Style");
  return {
    _model_name: `${name}Model`,
    _model_module: `@jupyter-widgets/${module}`,
    _model_module_version: version,
    _view_name: isStyle ? "StyleView" : `${name}View`,
    _view_module: `@jupyter-widgets/${isStyle ? "base" : module}`,
    _view_module_version: version,
  };
}

export class WidgetModel {
  /** Called when the user has changed the state. */
  onChange?: () => void;
  /** Whether a front end has asked for the state again, as it does when its page is reloaded. */
  wasRestored = false;
  readonly #state: Json;
  readonly #channel: Channel;

  /** `name` is such as "FloatSlider". `state` is kept in step with the front end. */
  constructor(open: OpenComm, name: string, state: Json) {
    this.#state = Object.assign(state, identityOf(name));
    this.#channel = open("jupyter.widget", { state, buffer_paths: [] }, { metadata: { version: "2.1.0" } });
    this.#channel.onMessage = ({ data }) => {
      if (data.method === "request_state") {
        this.wasRestored = true;
        this.set(state);
      } else if (data.method === "update") {
        this.set(data.state as Json, "echo_update");
        this.onChange?.();
      }
    };
  }

  get id(): string {
    return this.#channel.id;
  }

  /** The string by which another model's state refers to this one. */
  get reference(): string {
    return `IPY_MODEL_${this.id}`;
  }

  set(changes: Json, method: "update" | "echo_update" = "update"): void {
    Object.assign(this.#state, changes);
    this.#channel.send({ method, state: changes, buffer_paths: [] });
  }
}

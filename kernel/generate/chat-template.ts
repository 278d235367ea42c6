// Turns a conversation into the text that a model was trained on.

import { createRequire } from "node:module";
import type { Template } from "@huggingface/jinja";
import { checkFlag, isKeyed, quote } from "../base/validate.js";
import { respell, snakeCase } from "./spellings.js";
import type { SavedTokenizer } from "./tokenizer-files.js";

export interface Message {
  /** Usually "system", "user", "assistant" or "tool". */
  readonly role: string;
  /** Its text, or the parts that the template reads. */
  readonly content?: string | readonly object[] | null;
  /** Whatever else the template reads, such as `tool_calls`. */
  readonly [field: string]: unknown;
}

export interface ChatOptions {
  /** Ends with the tokens that open the assistant's turn. False by default. */
  readonly addGenerationPrompt?: boolean;
  /** Leaves the last message open, for the model to go on with. False by default. */
  readonly continueFinalMessage?: boolean;
  /** The functions that the model may call, as JSON schemas. */
  readonly tools?: readonly object[];
  /** The name of one of the tokenizer's templates, or a template in Jinja. */
  readonly chatTemplate?: string;
  /** Any other variable that the template reads, such as `enable_thinking`. */
  readonly [variable: string]: unknown;
}

const OPTIONS = ["addGenerationPrompt", "continueFinalMessage", "chatTemplate"];
/** Marks where the last message ends. Its space shows whether the template trims messages. */
const END_MARK = "END_OF_THE_OPEN_MESSAGE ";

export function checkMessages(operation: string, messages: unknown): asserts messages is readonly Message[] {
  const example = '{ role: "user", content: "Hello" }';
  if (!Array.isArray(messages) || messages.length === 0)
    throw new TypeError(`${operation}: messages must be a list such as [${example}], but is ${quote(messages)}.`);
  for (const [index, message] of messages.entries()) {
    const { role, content, tool_calls: calls } = isKeyed(message) ? message : ({} as Message);
    if (typeof role !== "string" || !(typeof content === "string" || Array.isArray(content) || (!content && calls)))
      throw new TypeError(`${operation}: message ${index} must be like ${example}, but is ${quote(message)}.`);
  }
}

function parse(source: string): Template {
  // Loaded late, since most tokenizers never see a conversation.
  const jinja = createRequire(import.meta.url)("@huggingface/jinja") as { Template: typeof Template };
  return new jinja.Template(source);
}

export class ChatTemplates {
  readonly #parsed = new Map<string, Template>();

  constructor(
    private readonly saved: Pick<SavedTokenizer, "templates" | "unreached">,
    /** The special tokens, by the names that templates use. */
    private readonly specialTokens: Readonly<Record<string, string | undefined>>,
  ) {}

  render(operation: string, given: unknown, options: ChatOptions): string {
    checkMessages(operation, given);
    const others: Record<string, unknown> = {};
    const own = respell(operation, options, OPTIONS, others);
    const opens = checkFlag(operation, "addGenerationPrompt", own.addGenerationPrompt);
    const continues = checkFlag(operation, "continueFinalMessage", own.continueFinalMessage);
    const source = this.#source(operation, own.chatTemplate, others.tools !== undefined);
    const readsParts = /\.text\b|['"]text['"]/.test(source);
    const messages = readsParts ? given : given.map((message) => withTextContent(operation, message));
    const last = messages.at(-1)!;
    if (continues && (opens || typeof last.content !== "string"))
      throw new TypeError(
        `${operation}: continueFinalMessage needs a last message of text, and no addGenerationPrompt.`,
      );
    const variables: Record<string, unknown> = {
      ...this.specialTokens,
      tools: null,
      documents: null,
      ...variablesFor(operation, source, others),
      messages: continues ? messages.with(-1, { ...last, content: last.content + END_MARK }) : messages,
      add_generation_prompt: opens,
    };
    let text: string;
    try {
      if (!this.#parsed.has(source)) this.#parsed.set(source, parse(source));
      text = this.#parsed.get(source)!.render(variables);
    } catch (cause) {
      throw new Error(`${operation}: the chat template failed: ${(cause as Error).message}`, { cause });
    }
    if (!continues) return text;
    const end = text.lastIndexOf(END_MARK.trim());
    if (end < 0) throw new Error(`${operation}: the chat template leaves out the last message, so it cannot go on.`);
    return text.startsWith(END_MARK, end) ? text.slice(0, end) : text.slice(0, end).trimEnd();
  }

  #source(operation: string, asked: unknown, hasTools: boolean): string {
    const { templates, unreached } = this.saved;
    const name = asked ?? (hasTools && templates.tool_use ? "tool_use" : "default");
    if (typeof name === "string" && Object.hasOwn(templates, name)) return templates[name];
    if (typeof name === "string" && /\{[{%]/.test(name)) return name;
    const names = Object.keys(templates);
    if (asked !== undefined || names.length > 0) {
      const own = names.length > 0 ? `, or one of ${names.map((each) => `"${each}"`).join(", ")}` : "";
      throw new TypeError(`${operation}: chatTemplate must be a template in Jinja${own}, but is ${quote(asked)}.`);
    }
    throw new TypeError(
      `${operation}: the tokenizer has no chat template, as is usual if its model was not trained to chat. Use plain ` +
        `text, or give a chatTemplate, or a tokenizer that has one.${unreached ? ` (${unreached.message})` : ""}`,
    );
  }
}

/** For a template that takes content only as a string. It would write a list of parts as JSON. */
function withTextContent(operation: string, message: Message): Message {
  if (!Array.isArray(message.content)) return message;
  const texts = message.content.map((part) => part?.text);
  if (texts.every((text) => typeof text === "string")) return { ...message, content: texts.join("") };
  throw new TypeError(`${operation}: the chat template takes only text, but a message has ${quote(message.content)}.`);
}

/** Under the names that the template uses. One that it never mentions would be ignored, and so is refused. */
function variablesFor(operation: string, source: string, given: Record<string, unknown>): Record<string, unknown> {
  const words = new Set(source.match(/\w+/g));
  const entries = Object.entries(given).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    entries.map(([key, value]) => {
      const name = [key, snakeCase(key)].find((each) => words.has(each));
      if (name) return [name, value];
      throw new TypeError(
        `${operation}: the chat template makes no use of "${key}". Beside its variables, the options are ${OPTIONS.join(", ")}.`,
      );
    }),
  );
}

// From a prompt, in any of its forms, to tokens.

import { isKeyed, isList, quote } from "../base/validate.js";
import { Tensor } from "../tensor/tensor.js";
import type { Message } from "./chat-template.js";
import { encodeConversation } from "./conversation.js";
import type { GenerationOptions } from "./options.js";
import type { Codec } from "./text.js";
import { areIds } from "./token-ids.js";

export interface EncodedPrompt {
  readonly ids: readonly number[];
  /** Undefined if it was given as ids. */
  readonly text?: string;
  /** If it is a conversation: its messages, and whether the last is to be continued. */
  readonly conversation?: { readonly messages: readonly Message[]; readonly isOpen: boolean };
}

const isConversation = (prompt: unknown): boolean =>
  Array.isArray(prompt) && isKeyed(prompt[0]) && !(prompt[0] instanceof Tensor);

export const hasConversation = ({ messages, prompts }: GenerationOptions<unknown>): boolean =>
  messages !== undefined || (prompts?.some(isConversation) ?? false);

export function needTokenizer(codec: Codec | undefined, user: string): Codec {
  if (codec) return codec;
  throw new TypeError(
    `generate: ${user} needs a tokenizer, and the model names no tokenizer. Give one, as in { tokenizer: "hf:openai-community/gpt2" }.`,
  );
}

function encodeText(text: string, codec: Codec, ends: readonly number[]): number[] {
  const { tokenizer } = codec.own ?? {};
  // Text from a chat template already starts as the model expects.
  const hasStart = tokenizer?.bosToken && text.startsWith(tokenizer.bosToken);
  const ids = hasStart ? tokenizer.encode(text, { addSpecialTokens: false }) : codec.encode(text);
  // An empty prompt becomes an end token, which is what separates texts in training.
  return ids.length > 0 ? ids : ends.slice(0, 1);
}

function idsIn(prompt: unknown): unknown {
  const numbers = prompt instanceof Tensor && prompt.size === (prompt.shape.at(-1) ?? 1) ? prompt.data() : prompt;
  return isList(numbers) ? Array.from(numbers, (id) => (typeof id === "bigint" ? Number(id) : id)) : numbers;
}

export function encodePrompts(
  options: GenerationOptions<unknown>,
  codec: Codec | undefined,
  ends: readonly number[],
): EncodedPrompt[] {
  const { prompt, messages, prompts, chat } = options;
  const encodeMessages = (given: unknown): EncodedPrompt =>
    encodeConversation(given, needTokenizer(codec, "messages"), chat);
  const encode = (given: unknown, name: string, hint: string): EncodedPrompt => {
    const text = typeof given === "string" ? given : undefined;
    const ids = text === undefined ? idsIn(given) : encodeText(text, needTokenizer(codec, "text"), ends);
    if (areIds(ids) && ids.length > 0) return { ids, text };
    throw new TypeError(`generate: ${name} must be some text or a list of token ids, but is ${quote(given)}.${hint}`);
  };
  if (chat !== undefined && !hasConversation(options))
    throw new TypeError("generate: chat cannot apply, since no template is applied to a prompt. Give messages.");
  if (prompts)
    return Array.from(prompts, (each, index) =>
      isConversation(each) ? encodeMessages(each) : encode(each, `prompts[${index}]`, ""),
    );
  if (messages === undefined)
    return [encode(prompt, "prompt", " A conversation goes in messages, and several prompts in prompts.")];
  if (Array.isArray(messages) && isConversation(messages[0]))
    throw new TypeError("generate: messages is one conversation. Several go in prompts.");
  return [encodeMessages(messages)];
}

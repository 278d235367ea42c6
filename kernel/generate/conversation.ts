// A conversation's tokens. A model need not spell a text as its tokenizer would, so each reply remembers its own
// tokens: the next turn then starts with just what the cache holds.

import { checkMessages, type ChatOptions, type Message } from "./chat-template.js";
import type { EncodedPrompt } from "./prompts.js";
import type { Sequence } from "./sequence.js";
import { respell } from "./spellings.js";
import { type Codec, textAfter } from "./text.js";

/** For each reply that was generated, the conversation up to its end. */
const spellings = new WeakMap<Message, { readonly text: string; readonly ids: readonly number[] }>();

function idsOf(text: string, messages: readonly Message[], codec: Codec): number[] {
  // The template writes the special tokens itself.
  const encode = (part: string): number[] => codec.own!.tokenizer.encode(part, { addSpecialTokens: false });
  const ids = encode(text);
  // A message may have been edited since, or be written otherwise now that it is not the last.
  const known = messages
    .map((message) => spellings.get(message))
    .findLast((each) => each && text.startsWith(each.text));
  if (!known) return ids;
  const head = encode(known.text);
  const fits = head.every((id, at) => id === ids[at]) && codec.decode(head) === codec.decode(known.ids);
  return fits ? known.ids.concat(ids.slice(head.length)) : ids;
}

export function encodeConversation(messages: unknown, codec: Codec, options: ChatOptions = {}): EncodedPrompt {
  if (!codec.own)
    throw new TypeError("generate: messages needs a tokenizer from sampling.loadTokenizer, for its chat template.");
  checkMessages("generate", messages);
  const others: ChatOptions = {};
  const given = respell("generate", options, ["addGenerationPrompt", "continueFinalMessage"], others);
  const { continueFinalMessage = messages.at(-1)!.role === "assistant" && !given.addGenerationPrompt } = given;
  const { addGenerationPrompt = !continueFinalMessage } = given;
  const text = codec.own.chats.render("generate", messages, { ...others, addGenerationPrompt, continueFinalMessage });
  const ids = idsOf(text, messages, codec);
  if (ids.length === 0) throw new Error("generate: the chat template gave no text for these messages.");
  return { text, ids, conversation: { messages: [...messages], isOpen: continueFinalMessage } };
}

/** The conversation with its reply, if the prompt was a conversation. */
export function withReply({ prompt, tokens, stream }: Sequence): Message[] | undefined {
  if (!prompt.conversation) return undefined;
  const [{ messages, isOpen }, { text, pieces, codec }] = [prompt.conversation, stream!];
  const last = messages.at(-1)!;
  const reply = isOpen ? { ...last, content: last.content + text } : { role: "assistant", content: text };
  // A stop string may have cut a token.
  let [count, length] = [0, 0];
  for (const [at, piece] of pieces.entries()) {
    length += piece.length;
    if (piece !== "" && length <= text.length) count = at + 1;
  }
  const ids = tokens.slice(0, prompt.ids.length + count);
  spellings.set(reply, { text: prompt.text + textAfter(codec, prompt.ids, ids.slice(prompt.ids.length)), ids });
  return [...(isOpen ? messages.slice(0, -1) : messages), reply];
}

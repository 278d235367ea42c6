// The text of one token.

import type { Tokenizer as Engine } from "@huggingface/tokenizers";

export const BROKEN_CHARACTER = "\uFFFD";

export class TokenStrings {
  readonly #pieces: string[];

  /** @internal See `encodeRows`. */
  constructor(private readonly engine: Engine) {
    this.#pieces = Array<string>(engine.model!.vocab.length);
  }

  /** What it adds to a text that has begun. Decoding it alone may drop its space. */
  piece(id: number): string {
    return (this.#pieces[id] ??= this.#workOut(id));
  }

  /** A label: its text, but with `##` where it continues a word, and in bytes if it is part of a character. */
  label(id: number): string {
    const { decoder } = this.engine;
    const saved = this.engine.id_to_token(id) ?? "";
    if (!decoder || decoder.config.type === "WordPiece") return saved;
    const piece = this.piece(id);
    if (!piece.includes(BROKEN_CHARACTER)) return piece;
    const { byte_decoder: bytes } = decoder as { byte_decoder?: Record<string, string> };
    const show = (byte: number): string =>
      byte < 128 ? String.fromCharCode(byte) : `<0x${byte.toString(16).toUpperCase()}>`;
    return bytes ? [...saved].map((character) => show(Number(bytes[character]))).join("") : saved;
  }

  #workOut(id: number): string {
    const alone = this.#decode([id]);
    const needsNoContext = this.engine.decoder?.config.type === "ByteLevel" || alone.includes(BROKEN_CHARACTER);
    return needsNoContext ? alone : this.#decode([id, id]).slice(alone.length);
  }

  #decode(ids: number[]): string {
    return this.engine.decode(ids, { clean_up_tokenization_spaces: false });
  }
}

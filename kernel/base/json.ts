/** A JSON object, as in a notebook's metadata or a message's content. */
export type Json = Record<string, unknown>;

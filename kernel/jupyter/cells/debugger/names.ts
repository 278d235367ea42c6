// Names that the debugger's two threads share.

/** The symbol of the global function that gives the probe. */
export const PROBE = "metalbook.probe";
/** A pause in this script is the probe's, not the user's. */
export const HANDSHAKE_URL = "metalbook:handshake";

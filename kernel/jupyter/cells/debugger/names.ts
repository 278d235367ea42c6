// Names that the debugger's two threads share.

/** The symbol of the global function that gives the probe. */
export const PROBE = "metalbook.probe";
/** A pause in this script is the probe's, not the user's. */
export const HANDSHAKE_URL = "metalbook:handshake";
/** A pause in this one is in a dispatch, whose shader may have somewhere to stop. */
export const DISPATCH_URL = "metalbook:dispatch";

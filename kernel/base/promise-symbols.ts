/** The descriptions of the symbols that Node puts on each promise while the kernel follows its cells' work. */
export const BOOKKEEPING: RegExp = /^((trigger_)?async_id_symbol|kResourceStore|destroyed)$/;

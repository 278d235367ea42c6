/** The descriptions of the symbols that Node puts on each promise while the kernel follows its cells' work. */
export const BOOKKEEPING: RegExp = /^((trigger_)?async_id_symbol|kResourceStore|destroyed)$/;

/** The method by which a tensor gives a shader its buffer. See kernel/device/bindable.ts. */
export const bind: unique symbol = Symbol("metalbook.bind");

/** Marks an array of records that is drawn as a table even if it has only one. */
export const IS_TABLE: unique symbol = Symbol("metalbook.isTable");

/** The method by which a tensor gives a shader its buffer. See kernel/device/bindable.ts. */
export const bind: unique symbol = Symbol("metalbook.bind");

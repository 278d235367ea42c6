/** The learning rate, given how many steps have been taken. */
export type Schedule = (step: number) => number;

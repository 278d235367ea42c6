import { course } from "./course.js";
import { define } from "./puzzle.js";

export type { Grade } from "./grade.js";
export type { Puzzle } from "./puzzle.js";

/** Exercises that grade themselves: `puzzles.twice` shows a task, and `puzzles.twice.grade(kernel)` marks an attempt. */
export const puzzles: { define: typeof define } & typeof course = { define, ...course };

/** For what only a run can tell, where a notebook should need no annotation. The compiler shows it as `any`. */
// oxlint-disable-next-line typescript/no-explicit-any
export type Untyped = any;

/** Notes a mistake at a token. The search goes on, so that one error can list them all. */
export type Report = (at: number, message: string) => void;

// A full collection frees V8's hidden class of a class that has no instance left, and discards all optimised code that
// knew it. Operations would then take several times as long for a while. So classes that live only within a call keep an empty instance.

const kept: object[] = [];

export function keepHiddenClass(empty: object): void {
  kept.push(empty);
}

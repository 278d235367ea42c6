import { expect } from "chai";
import { metal } from "metalbook";
import { forceStyle } from "#kernel/graph/shaders/style.js";

/** Declares tests twice: with the shaders written for a CPU, and with those written for a GPU. */
export function inBothStyles(declare) {
  for (const style of ["serial", "cooperative"]) {
    describe(`with ${style} shaders`, () => {
      before(() => forceStyle(style));
      after(() => forceStyle(undefined));
      declare();
    });
  }
}

/** Seeded numbers in [0, 1) that owe nothing to the code under test. */
export function generator(seed) {
  let state = seed;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

/** Float32 values in [-1, 1). */
export function noise(length, seed = 12345) {
  const next = generator(seed);
  return Float32Array.from({ length }, () => next() * 2 - 1);
}

/** Relative to the expected value, or absolute where that is below 1. NaN and the infinities must match. */
export function expectClose(actual, expected, tolerance = 1e-5) {
  expect(actual.length).to.equal(expected.length);
  for (let index = 0; index < expected.length; index++) {
    const [got, wanted] = [Number(actual[index]), Number(expected[index])];
    const near = Number.isFinite(wanted) && Math.abs(got - wanted) <= tolerance * Math.max(Math.abs(wanted), 1);
    if (!near && !Object.is(got, wanted)) expect.fail(`element ${index} is ${got}, not ${wanted}`);
  }
}

/** How many shaders `work` asks the default device for. */
export function compilations(work) {
  const target = metal.device.driver;
  const { compile } = target;
  let count = 0;
  target.compile = (source) => (count++, compile.call(target, source));
  try {
    work();
  } finally {
    delete target.compile;
  }
  return count;
}

/** Every coordinate of a shape, row-major. */
export function coordinates(shape) {
  return shape.reduce((heads, length) => heads.flatMap((head) => Array.from({ length }, (_, i) => [...head, i])), [[]]);
}

/** The flat position of a coordinate, which may have more axes, or longer ones, if the shape broadcasts. */
export function positionOf(coordinate, shape) {
  const own = coordinate.slice(coordinate.length - shape.length);
  return shape.reduce((position, length, axis) => position * length + (own[axis] % length), 0);
}

export const sizeOf = (shape) => shape.reduce((product, length) => product * length, 1);

export async function rejection(promise) {
  const error = await promise.then(
    () => expect.fail("expected a rejection"),
    (reason) => reason,
  );
  return error.message;
}

/** A new host process runs again the shader that its predecessor was stopped in. */
export function withEachDispatchTwice({ driver }, work) {
  const { dispatch } = driver;
  driver.dispatch = (...given) => [1, 2].forEach(() => dispatch.apply(driver, given));
  try {
    return work();
  } finally {
    delete driver.dispatch;
  }
}

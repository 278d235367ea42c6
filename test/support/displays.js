import { expect } from "chai";

export const HOSTILE = `"><script>alert('&')</script>`;

/** The words of a bundle's HTML. */
export function textOf(bundle) {
  const words = bundle["text/html"].replace(/<[^>]*>/g, " ").replace(/\s+/g, " ");
  return words.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));
}

export function picturesOf(bundle) {
  return Array.from(bundle["text/html"].matchAll(/base64,([^"]+)/g), ([, data]) => Buffer.from(data, "base64"));
}

/** It has only what an untrusted notebook keeps, and every picture has words. */
export function expectSafe(bundle) {
  const html = bundle["text/html"] ?? "";
  expect(html).to.not.match(/<script|<style|<svg|var\(|hsl\(|undefined|NaNpx|(?<!title)="NaN/);
  for (const [picture] of html.matchAll(/<img[^>]*>/g)) expect(picture).to.match(/ alt="[^"]/);
}

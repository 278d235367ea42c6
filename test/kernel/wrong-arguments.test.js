import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

const REFUSALS = [
  ["display(1, { rwa: true })", 'no option "rwa"'],
  ["display(1, 'title')", "expected options"],
  ["display(1, { raw: 'no' })", "raw must be true or false"],
  ["display(1, { metadata: 300 })", "metadata must be an object"],
  ["display(1).update(2, { width: 1 })", 'no option "width"'],
  ["display.html('a').update('b', 'c')", "expected options"],
  ["display.clear(true)", "expected options"],
  ["display.clear({ wait: 1 })", "wait must be true or false"],
  ["display.progress(3, { total: '3' })", "total must be a count"],
  ["display.progress(3, { label: {} })", "label must be a string"],
  ["prompt({ password: true })", "the message must be a string"],
  ["prompt('n', 5)", "the fallback must be a string"],
  ["prompt('n', { hidden: true })", 'no option "hidden"'],
  ["prompt('n', { password: 'yes' })", "password must be true or false"],
  ["comms.open()", "name must be a string"],
  ["comms.open('t', [1])", "data must be an object"],
  ["comms.registerTarget('t', {})", "must be a function"],
  ["comms.open('t').send(new Map())", "data must be an object"],
  ["comms.open('t').send({}, { buffer: [] })", 'no option "buffer"'],
  ["comms.open('t').send({}, { buffers: Uint8Array.of() })", "buffers must be an array"],
  ["comms.open('t').close({}, { metadata: 1 })", "metadata must be an object"],
  ["comms.open('t').onmessage = () => {}", "onmessage"],
  ["const shut = comms.open('t'); shut.close(); shut.close(); shut.close({ a: 1 })", "is closed"],
];

describe("display, prompt and comms", () => {
  const kernel = useKernel();

  it("refuse what they would otherwise ignore", async () => {
    for (const [code, message] of REFUSALS) {
      const { reply } = await kernel().execute(code, { stop_on_error: false, allow_stdin: false });
      expect(reply.evalue, code).to.include(message);
    }
  });
});

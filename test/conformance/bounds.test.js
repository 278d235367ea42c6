// A stray read or write is the same error on every device that Metalbook runs itself.
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, range, run, thrownBy } from "../support/shaders.js";

const IN_AND_OUT = "device const float* a, device float* o, uint i [[thread_position_in_grid]]";
const counting = (length) => Float32Array.from({ length }, (_, i) => i);

describe("bounds", () =>
  onEveryDevice(
    (device) => {
      /** One kernel with a case for each body, since a compile is most of a test's time. */
      function casesOf(prelude, parameters, bodies) {
        const cases = bodies.map((body, at) => `if (which == ${at}) { ${body} }`);
        return kernelOf(
          device(),
          `${prelude}\nkernel void k(${parameters}, constant int& which) {\n${cases.join("\n")}\n}`,
        );
      }

      /** Each row is a body, and the thread and the place that its error names. */
      function expectFaults(prelude, parameters, args, grid, rows) {
        const kernel = casesOf(
          prelude,
          parameters,
          rows.map(([body]) => body),
        );
        rows.forEach(([body, expected], which) => {
          expect(thrownBy(() => run(kernel, { ...args, which }, grid)).message, body).to.match(expected);
        });
      }

      it("gives none of a neighbouring tensor's numbers", () => {
        const [a, , o] = [1, 2, 0].map((value) => tensor.full([8], value).evaluate());
        kernelOf(device(), `kernel void k(${IN_AND_OUT}) { o[i] = a[i + 8]; }`).dispatch({ a, o }, { threads: 8 });
        expect(() => o.toArray()).to.throw(/line 3: thread \d accessed index (8|9|1[0-5]) of "a".*8 elements/);
      });

      it("refuses a read past either end, by a subscript or through a struct", () => {
        const args = { a: counting(99), list: counting(70), o: counting(100) };
        expectFaults(
          "struct List { float items[1]; };",
          `${IN_AND_OUT}, device const List& list`,
          args,
          { threads: 100, threadgroup: 32 },
          [
            ["o[i] = a[i];", /line 5: thread 99 accessed index 99 of "a".*99 elements/],
            ["o[i] = a[i == 0 ? i - 1 : 0];", /line 6: thread 0 .*4294967295 of "a".*below zero/],
            ["o[i] = a[int(i) - 1];", /line 7: thread 0 accessed index -1 of "a"/],
            ["o[i] = a[size_t(i) - 1];", /line 8: thread 0 accessed index -1 of "a"/],
            ["o[i] = *(a + i);", /line 9: thread 99 accessed index 99 of "a"/],
            ["o[i] = simd_sum(a[i]);", /line 10: thread 99 accessed index 99 of "a"/],
            ["o[i] = i > 70 ? 0 : list.items[i];", /line 11: thread 70 accessed byte 280 of "list"/],
            [
              "if (i < 25) o[i] = dot(((device const float4*)a)[i], 1);",
              /line 12: thread 24 accessed index 9[6-9] of "a"/,
            ],
          ],
        );
      });

      const HELPERS = `float before(device const float* x) { return x[-1]; } template <class P> float at(P x, int j) { return *(x + j); } struct Pair { float u, v; }; struct Row { device const float* p; float get(int j) { return p[j]; } };`;

      it("refuses an access just before a buffer, in a helper or through a moved pointer", () => {
        const first = (line) => new RegExp(`line ${line}: thread 0 accessed index -1 of "a"`);
        expectFaults(HELPERS, IN_AND_OUT, { a: counting(8), o: counting(8) }, { threads: 8 }, [
          ["o[i] = before(a + i);", first(3)],
          ["o[i] = at(a, int(i) - 1);", first(3)],
          ["Row row{a}; o[i] = row.get(int(i) - 1);", first(3)],
          ["device const float* p = a + i; p--; o[i] = *p;", first(8)],
          ["auto q = a - 1; o[i] = q[i];", first(9)],
          ["device const float& r = a[int(i) - 1]; o[i] = r;", first(10)],
          ["device float* w = o + i; w[-1] = 1;", /line 11: thread 0 accessed index -1 of "o"/],
          ["if (i == 0) o[i] = ((device const Pair*)a - 1)->u;", /line 12: thread 0 accessed index -2 of "a"/],
        ]);
      });

      it("refuses an overrun of one argument that would land in another", () => {
        const kernel = kernelOf(
          device(),
          `float get(device const float* x, int j) { return x[j]; }
          kernel void k(device const float* a, device float* o, constant int& j) { o[0] = get(a, j); }`,
        );
        const [a, o] = range(2, () => device().buffer(counting(128)));
        for (const j of [128, 256, 257, -256]) {
          kernel.dispatch({ a, o, j }, { threads: 1 });
          expect(() => device().synchronize()).to.throw(`accessed index ${j} of "a"`);
        }
      });

      it("refuses an access outside a threadgroup variable or argument", () => {
        const prelude = "void put(threadgroup float* row, int j) { row[j] = 1; }";
        const args = { a: counting(64), o: counting(64), given: { bytes: 128 } };
        expectFaults(prelude, `${IN_AND_OUT}, threadgroup float* given`, args, { threads: 33 }, [
          ["threadgroup float s[32]; s[i] = 1; o[i] = s[0];", /line 5: thread 32 accessed index 32 of "s"/],
          ["threadgroup float t[64]; t[i] = 1; o[i] = t[int(i) - 1];", /line 6: thread 0 accessed index -1 of "t"/],
          [
            "threadgroup float u[4][8]; u[i / 8][i % 8] = 1; o[i] = u[0][0];",
            /line 7: thread 32 accessed index 32 of "u"/,
          ],
          ["threadgroup float v[32]; put(v, i); o[i] = v[0];", /line 3: thread 32 accessed index 32 of "v"/],
          [
            "threadgroup float w[64]; threadgroup float* p = w + i; p[-1] = 1; o[i] = w[0];",
            /line 9: thread 0 accessed index -1 of "w"/,
          ],
          ["given[i] = 1; o[i] = given[0];", /line 10: thread 32 accessed threadgroup memory out of bounds/],
        ]);
      });

      it("lets a pointer or a reference stand outside its buffer, and lead to any memory", () => {
        const prelude = `constant float table[] = {5, 6, 7, 8}; struct Four { float v[4]; }; struct List { float first, rest[1000]; };
          template <class P> float at(P x, int j) { return x[j]; } template <class T> void swap(thread T& x, thread T& y) { T z = x; x = y; y = z; }
          constexpr int second(const thread int* x) { return x[1]; }`;
        const rows = [
          ["device const float* p = a - 1000; o[i] = p[1000 + i];", [0, 1, 2, 3]],
          ["device float& r = o[i + 2]; if (i < 2) r = 9;", [0, 0, 9, 9]],
          ["float s = 0; for (auto p = &a[0]; p != &a[4]; p++) s += *p; o[i] = s;", [6, 6, 6, 6]],
          [
            "float own[] = {1, 2, 3, 4}; o[i] = at(table, i) + at(a, i) + at(own, i) + at(four.v, i);",
            [16, 29, 42, 55],
          ],
          ["device const float *p = a, *q = b; swap(p, q); o[i] = p[i + 4];", [4, 5, 6, 7]],
          ["device const float* p = a; if (i > 1) p = b + 4; o[i] = p[i];", [0, 1, 6, 7]],
          ["o[i] = (i % 2 ? b + 4 : a)[i] + (float)*(b + 1) * 2;", [2, 7, 4, 9]],
          ["const auto& twice = ((device const float4*)a)[0] * 2; o[i] = twice[i];", [0, 2, 4, 6]],
          ["device const List* list = (device const List*)b; o[i] = list->rest[i];", [1, 2, 3, 4]],
          ["constexpr int pair[] = {1, 2}; float own[second(pair)] = {3, 4}; o[i] = own[i % 2];", [3, 4, 3, 4]],
        ];
        const kernel = casesOf(
          prelude,
          `${IN_AND_OUT}, device const float* b, constant Four& four`,
          rows.map(([body]) => body),
        );
        rows.forEach(([body, expected], which) => {
          const args = { a: counting(4), b: counting(8), o: new Float32Array(4), four: { v: [10, 20, 30, 40] }, which };
          expect(run(kernel, args, { threads: 4 }).o, body).to.deep.equal(expected);
        });
      });

      it("gives the same bits at a large dispatch's first run, which is checked in full, and at its repeats", () => {
        const kernel = kernelOf(
          device(),
          `kernel void k(${IN_AND_OUT}, device const float* b) {
            float product = a[i] * b[i], sum = product + a[i + 1];
            sum *= product - b[i + 1];
            sum += a[i + 2] * b[i + 2] + a[i + 3] * b[i + 3];
            for (uint j = 0; j < 7; j++) sum = sum * a[i + j] + product * b[i + j] + b[j];
            o[i] = sum + product * a[i + 4];
          }`,
        );
        const threads = 2 ** 16;
        const [a, b] = [1, 2].map((phase) => counting(threads + 8).map((x) => Math.sin(x * phase)));
        const [first, second] = range(2, () => run(kernel, { a, b, o: new Float32Array(threads) }, { threads }).o);
        expect(first.filter((value, i) => value !== second[i]).length).to.equal(0);
      });

      describe("of a large dispatch that has passed before", () => {
        const threads = 2 ** 16;
        const SOURCE = `kernel void k(${IN_AND_OUT}, device const uint* index, constant uint& shift) {
          float sum = a[index[i]]; for (uint j = 0; j <= shift; j++) sum += a[i + j];
          if (index[0] == 7) sum += a[i + 1];
          o[i] += sum;
        }`;
        let kernel, args;
        const dispatch = (changes = {}, grid = { threads }) => {
          kernel.dispatch({ ...args, ...changes }, grid);
          device().synchronize();
        };
        before(() => (kernel = kernelOf(device(), SOURCE)));
        beforeEach(() => {
          const [a, o, index] = [counting(threads), counting(2 * threads), new Uint32Array(2 * threads)].map((data) =>
            device().buffer(data),
          );
          args = { a, o, index, shift: 0 };
          for (let lap = 0; lap < 2; lap++) dispatch();
          expect(o.read(Float32Array)[threads - 1]).to.equal(3 * (threads - 1));
        });

        it("are checked again for another value, buffer size or grid, and after a fault", () => {
          for (let lap = 0; lap < 2; lap++)
            expect(() => dispatch({ shift: 1 })).to.throw(/line 4: thread 65535 accessed index 65536 of "a"/);
          dispatch();
          expect(() => dispatch({ a: device().buffer(4 * threads - 4) })).to.throw(/index 65535 of "a"/);
          dispatch();
          expect(() => dispatch({}, { threads: threads + 1 })).to.throw(/index 65536 of "a"/);
        });

        it("are checked each time where the data chooses the index", () => {
          args.index.write(Uint32Array.of(0, threads + 5));
          expect(dispatch).to.throw(/line 4: thread 1 accessed index 65541 of "a"/);
        });

        it("are checked each time where the data chooses the branch", () => {
          args.index.write(Uint32Array.of(7));
          expect(dispatch).to.throw(/line 5: thread 65535 accessed index 65536 of "a"/);
        });
      });
    },
    ["cpu", "cuda"],
  ));

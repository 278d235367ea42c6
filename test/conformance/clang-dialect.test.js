// What Apple's compiler takes because it is Clang, and standard C++ or GCC does not.
import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { expectValues, kernelOf, run } from "../support/shaders.js";

describe("Clang's dialect", () =>
  onEveryDevice((device) => {
    it("reads a word through a cast at any address, as ggml's five-bit blocks need", () => {
      const source = `struct Block { half scale; uchar high[4]; };
        kernel void k(device uint* out, device const uchar* bytes, uint i [[thread_position_in_grid]]) {
          device const Block* block = (device const Block*)bytes + i;
          const uint word = *((device const uint32_t*)block->high);
          out[i] = word ^ *reinterpret_cast<const device uint*>(bytes + 1);
        }`;
      const bytes = Uint8Array.from({ length: 12 }, (_, at) => 7 * at + 1);
      const wordAt = (at) => new DataView(bytes.buffer).getUint32(at, true);
      const { out } = run(kernelOf(device(), source), { out: new Uint32Array(2), bytes }, { threads: 2 });
      expect(out).to.deep.equal([wordAt(2) ^ wordAt(1), wordAt(8) ^ wordAt(1)]);
    });

    it("has anonymous structs of any type, a signed char apart from char, and names from the global scope", () =>
      expectValues(
        device(),
        [
          ["Block b; b.both = half2(1, 2 * one); float3(b.scale, b.bias, sizeof(Block))", [1, 2, 8]],
          ["Single s = {3}; s.bias + s.both", 3],
          ["struct Box b(float4(1, 2, 3, 4)); float4(b.high, b.width(), alignof(Box))", [3, 4, 2, 16]],
          ["Word w; w.all = 0x40003c00; float2(w.first, w.second)", [1, 2]],
          ["Twin<half> t; t.left = 5; t.right = 6; t.parts[one]", 6],
          ["int2(kind(char(0)), kind(int8_t(0)))", [1, 2]],
          ["int8_t c = -3 * one; int3(abs(c), char2(c, c).y, is_signed_v<int8_t>)", [3, -3, 1]],
          ["int2(twice(one), thrice(one))", [2, 3]],
        ],
        `typedef half real;
        typedef struct { union { struct { real scale; real bias; }; half2 both; }; uchar codes[4]; } Block;
        struct Single { real bias; float both; };
        struct Box;
        struct Box {
          union { struct { float2 low, high; }; float4 corners; };
          Box(float4 all) : corners(all) {}
          float width() const { return high.x - low.x; }
        };
        union Word { uint all; struct { half first, second; }; };
        template <typename T> struct Twin { union { struct { half left; T right; }; T parts[2]; }; };
        int kind(char) { return 1; }
        int kind(int8_t) { return 2; }
        template <typename T> ::metal::enable_if_t<true, T> twice(T a) { return 2 * a; }
        static inline ::metal::conditional_t<true, int, float> thrice(int a) { return 3 * a; }`,
      ));

    it("has designators in any order, and vectors made by attribute", () =>
      expectValues(
        device(),
        [
          ["Pair p = {.b = 2 * one, .a = 1}; float2(p.a, p.b)", [1, 2]],
          ["Nest n = {.last = 3, .pair = {.b = 2, .a = 1}}; float3(n.pair.a, n.pair.b, n.last)", [1, 2, 3]],
          ["int3(sparse[0], sparse[one], sparse[3])", [0, 7, 5]],
          ["wide w = 2; w[7] = 5; w = w * w + one; float3(w[0], w[7], sizeof w)", [5, 26, 32]],
          ["quad q = quad(1, 2, 3, 4); q.wzy", [4, 3, 2]],
        ],
        `struct Pair { float a, b; };
        struct Nest { Pair pair; float last; };
        constant int sparse[4] = {[3] = 5, [1] = 7};
        typedef float wide __attribute__((ext_vector_type(8)));
        typedef __attribute__((__ext_vector_type__(4))) int quad;`,
      ));

    it("has compound literals, statements as expressions, and structured bindings", () =>
      expectValues(
        device(),
        [
          ["one * 2 + (float2){1, 2}", [3, 4]],
          ["(float4){1, 2} + float4{1}", [2, 2, 0, 0]],
          ["Pair p = (const Pair){.b = 1, .a = 2}; float3(p.a, (uchar2){7, 8}.y, (float[2]){4, 5}[one])", [2, 8, 5]],
          ["int n = one; const int square = SQUARE(++n); int2(square, n)", [4, 2]],
          ["const auto [a, b] = Pair{1, 2}; auto [c, d] = Pair{3, 4}; float4(a, b, c, d)", [1, 2, 3, 4]],
        ],
        `struct Pair { float a, b; };
        #define SQUARE(x) ({ __typeof__(x + 0) once = (x); once * once; })`,
      ));

    it("ranks overloads as if the library had no templates and half were a number", () =>
      expectValues(
        device(),
        [
          ["int2(min(one, 2), min(int2(5), int2(3)).x)", [1, 3]],
          ["int2(own::min(one, 2), min<int>(one, 2))", [-1, -1]],
          ["min(Complex(2), Complex(3)).real", -1],
          ["int4(which(half(one)), which(1.0f), which(bfloat(one)), which(Complex(1)))", [1, 1, 2, 3]],
        ],
        `namespace own { template <typename T> T min(T a, T b) { return T(-1); } }
        using namespace own;
        struct Complex { float real; template <typename T> Complex(T x) : real(x) {} };
        int which(float x) { return 1; }
        int which(bfloat x) { return 2; }
        int which(Complex x) { return 3; }`,
      ));

    it("computes constants from others, and with math functions", () => {
      const calls = {
        sqrt: 2,
        exp: -3.5,
        log: 1000,
        log2: 8,
        sin: 40,
        cos: 1,
        tan: 2,
        atan: 9,
        asin: 0.3,
        acos: -1,
        floor: -2.5,
      };
      const entries = Object.entries(calls);
      expectValues(
        device(),
        [
          ...entries.map(([name, x]) => [`of_${name}`, Math[name](x), 1e-6]),
          ["twice", [6 / 5, 0, 8 / 5], 1e-6],
          ["float3(pair.y, square[1][1], cube)", [4, 9, -8], 1e-6],
        ],
        `${entries.map(([name, x]) => `constant float of_${name} = ${name}(float(${x}));`).join("\n")}
        constant float3 unit = normalize(float3(3, 0, 4)), twice = unit * 2;
        constant half two = 2;
        constant half2 pair = half2(two, two * two);
        constant float2x2 three = float2x2(3);
        constant float2x2 square = three * three;
        constant float cube = pow(-2.0f, 3.0f);`,
      );
    });

    it("has volatile vectors, a pair with a scalar, sequences, and constexpr functions that call others", () =>
      expectValues(
        device(),
        [
          ["volatile float4 v = 2; v += 1; v.yz = float2(5, 6); v[3] = 7; float4(v)", [3, 5, 6, 7]],
          ["volatile half2 a = 3, b = 0; b = a; a = a * b + b.yx; max(a, 0.0h)", [12, 12]],
          ["float4(float2(1, 2), zero)", [1, 2, 0, 0]],
          ["outer(one)", 3],
          ["int2(digits(make_integer_sequence<int, 4>()), sizeof(_atomic<uint>))", [123, 4]],
        ],
        `inline int plain(int x) { return x + 1; }
        constexpr int middle(int x) { return plain(x); }
        inline constexpr int outer(int x) { return middle(x) + 1; }
        template <int... I> int digits(integer_sequence<int, I...>) { int n = 0; ((n = 10 * n + I), ...); return n; }
        inline float neverDefined(float x);
        inline float neverCalled(float x) { return neverDefined(x); }`,
      ));

    it("gives positions to variables outside any function, and passes over attributes that Clang ignores", () => {
      const kernel = kernelOf(
        device(),
        `uint here [[thread_position_in_grid]];
        uint lane [[thread_index_in_simdgroup]];
        uint inner(uint by = 10) { return by * here; }
        struct Place { uint get() { return inner() + lane; } };
        kernel void k(device uint* o [[buffer(0), access(write)]], constant uint& first [[user(fake0)]]) {
          o[here] = first + Place().get();
        }`,
      );
      expect(run(kernel, { o: new Uint32Array(3), first: 1 }, { threads: 3 }).o).to.deep.equal([1, 12, 23]);
    });

    it("lets a kernel template be declared before it is defined", () => {
      const kernel = kernelOf(
        device(),
        `template <typename T> kernel void fill(device T* o, uint i);
        template <typename T> kernel void fill(device T* o [[buffer(0)]], uint i [[thread_position_in_grid]]) { o[i] = i; }
        template [[host_name("k")]] kernel void fill<float>(device float*, uint);`,
      );
      expect(run(kernel, { o: new Float32Array(3) }, { threads: 3 }).o).to.deep.equal([0, 1, 2]);
    });
  }));

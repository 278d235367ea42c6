// What Apple's compiler takes because it is Clang, and standard C++ or GCC does not.
import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { expectValues, kernelOf, run } from "../support/shaders.js";

describe("Clang's dialect", () =>
  onEveryDevice((device) => {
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

import { expect } from "chai";
import { completeShader, describeShader } from "#kernel/msl/assist/assist.js";
import { attributes } from "#kernel/msl/assist/language.js";
import { builtInAttributes } from "#kernel/msl/reflect/parameters.js";

const ABOVE = `#define TILE 16
struct Ray { float3 origin; packed_half2 uv; float4x4 frame; float reach() const { return 1; } };
typedef struct { Ray rays[2]; uint count; } Bundle;
template <typename T> struct Pair { T first, second; };
struct Tagged : public Pair<int> { int tag; };
using Colour = half4;
enum class Mode { fast_path, slow_path };
namespace shapes { float area(float r); }
constant float gravity = 9.8; // In metres.
/// Where the ray is
/// at a time.
float3 along(Ray ray, float time) { float hidden = 0; return ray.origin; }
float3 along(Ray ray);
kernel void k(device Ray* rays, constant Bundle& bundle, texture2d<half, access::write> out,
              texture3d<float> volume, uint2 gid [[thread_position_in_grid]]) {
  { int closed; }
  Colour tint = 1;
  auto moved = along(rays[0], 1) * 2;
  array<float2, 4> corners;
`;

/** The cursor is at the bar. */
function at(source) {
  return [source.replace("|", ""), source.indexOf("|")];
}

const offered = (source) =>
  completeShader(...at(source))
    .entries.map(({ name }) => name)
    .join(" ");
const [TWO, THREE, FOUR] = ["x y xy r g rg", "x y z xy xyz r g b rg rgb", "x y z w xy xyz xyzw r g b a rg rgb rgba"];
const RAY = "origin uv frame reach";

describe("in a shader", () => {
  it("Tab knows what may come next, whether or not the rest has been written", () => {
    const cases = {
      "constex|": "constexpr",
      "threadgroup|": "threadgroup threadgroup_barrier",
      "packed_floa|": "packed_float2 packed_float3 packed_float4",
      "float y = M_PI_F|": "M_PI_F",
      "threadgroup_barrier(mem_flags::|": "mem_none mem_threadgroup mem_device mem_texture",
      "constexpr sampler s(metal::filter::|": "nearest linear",
      "atomic_load_explicit(p, memory_order_r|": "memory_order_relaxed",
      "fast::rs|": "rsqrt",
      "numeric_limits<float>::l|": "lowest",
      "Mode::|": "fast_path slow_path",
      "shapes::|": "area",
      "gid.|": TWO,
      "gid.yx|": "yx",
      "tint.|": FOUR,
      "moved.|": THREE,
      "corners[gid.x].|": TWO,
      "rays[gid[0]].|": RAY,
      "rays->|": RAY,
      "(*rays).|": RAY,
      "rays.|": "",
      "Pair<half2> pair; pair.second.|": TWO,
      "Tagged tagged; tagged.|": "tag first second",
      "bundle.|": "rays count",
      "if (bundle.rays[1].uv.|": TWO,
      "rays->frame[2].|": FOUR,
      "normalize(2 * rays->origin).|": THREE,
      "(rays->frame * float4(1)).xy.|": TWO,
      "out.|": "write get_width get_height get_num_mip_levels",
      "volume.|": "read sample get_width get_height get_depth get_num_mip_levels",
      "volume.sample(s, moved).|": FOUR,
      "float q = 1.|": "",
      "// tin|": "",
      "/* tin|": "",
      "for (int row = 0; ro|": "row round rotate",
      "auto f = [&](float2 point) { point.|": TWO,
      "TIL|": "TILE",
      "grav|": "gravity",
      "alon|": "along",
      "hidd|": "",
      "clos|": "",
      "fast_p|": "",
      "} kernel void j(uint i [[thread_index_in_s|": "thread_index_in_simdgroup",
      "} kernel void j(device int* p [[buffer(TI|": "TILE",
      "} float Ray::far() { return ori|": "origin",
      "#ifn|": "ifndef",
    };
    for (const [code, names] of Object.entries(cases)) {
      for (const rest of ["", "\n  float later = 0;\n}"])
        expect(offered(ABOVE + code + rest), code + rest).to.equal(names);
    }
    expect(attributes.map(({ name }) => name)).to.include.members([...builtInAttributes]);
  });

  it("Shift+Tab explains the name at the cursor, or the call round it", () => {
    const cases = {
      "cla|mp(1, 2, 3)": /^T clamp\(T x, T low, T high\): x, held/,
      "clamp(sqrt(2), |": /^T clamp/,
      "if (dot(1, 2)|)": /^float dot/,
      "fast::exp(|": /^T exp\(T x\): e to/,
      "as_type<uint>(|": /^U as_type<U>/,
      "along(|": /^float3 along\(Ray ray, float time\): Where the ray is at a time\.\nfloat3 along\(Ray ray\): $/,
      "out.write(|": /^void write\(half4 colour, uint2 position\)/,
      "gravity|": /^constant float gravity = 9.8: In metres\.$/,
      "rays|": /^device Ray\* rays/,
      "Ra|y r;": /^struct Ray {\n {2}float3 origin;/,
      "float3| v;": /16 bytes, aligned to 16/,
      "} kernel void j(uint i [[threads_per_gr|id]]": /size of the grid/,
      "nothing|": /^$/,
    };
    for (const [code, text] of Object.entries(cases)) {
      const entries = describeShader(...at(ABOVE + code));
      expect(entries.map(({ signature, summary }) => `${signature}: ${summary}`).join("\n"), code).to.match(text);
    }
  });

  it("neither fails, wherever the source is cut", () => {
    const source = `${ABOVE} typedef A B; typedef B A; A a; auto b = b.x; a.x; b.x; do { enum; } template <> struct ) ] } } "text`;
    for (const { index } of source.matchAll(/\b|\W/g)) {
      for (const [text, cursor] of [
        [source.slice(0, index), index],
        [source.slice(index), source.length - index],
      ]) {
        expect(completeShader(text, cursor).start).to.be.at.most(cursor);
        expect(describeShader(text, cursor)).to.be.an("array");
      }
    }
  });
});

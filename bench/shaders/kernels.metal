// The same ten kernels stand in kernels.cl and kernels.cu, each written as a tutorial would write it.
#include <metal_stdlib>
using namespace metal;

kernel void add(device float* out, device const float* a, device const float* b, uint i [[thread_position_in_grid]]) {
  out[i] = a[i] + b[i];
}

kernel void sigmoid(device float* out, device const float* a, constant uint& n, uint i [[thread_position_in_grid]]) {
  if (i >= n) return;
  out[i] = 1.0f / (1.0f + exp(-a[i]));
}

kernel void tree_sum(device float* out, device const float* a, uint i [[thread_position_in_grid]],
                     uint t [[thread_position_in_threadgroup]], uint group [[threadgroup_position_in_grid]],
                     uint size [[threads_per_threadgroup]]) {
  threadgroup float partial[256];
  partial[t] = a[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint s = size / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  if (t == 0) out[group] = partial[0];
}

kernel void lane_sum(device float* out, device const float* a, uint i [[thread_position_in_grid]],
                     uint lane [[thread_index_in_simdgroup]], uint simd [[simdgroup_index_in_threadgroup]],
                     uint group [[threadgroup_position_in_grid]]) {
  threadgroup float partial[8];
  float sum = simd_sum(a[i]);
  if (lane == 0) partial[simd] = sum;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (simd == 0) {
    sum = simd_sum(lane < 8 ? partial[lane] : 0.0f);
    if (lane == 0) out[group] = sum;
  }
}

kernel void naive_matmul(device float* out, device const float* a, device const float* b, constant uint& n,
                         uint2 at [[thread_position_in_grid]]) {
  if (at.x >= n || at.y >= n) return;
  float sum = 0;
  for (uint k = 0; k < n; k++) sum += a[at.y * n + k] * b[k * n + at.x];
  out[at.y * n + at.x] = sum;
}

kernel void tiled_matmul(device float* out, device const float* a, device const float* b, constant uint& n,
                         uint2 at [[thread_position_in_grid]], uint2 t [[thread_position_in_threadgroup]]) {
  threadgroup float left[16][16], right[16][16];
  float sum = 0;
  for (uint tile = 0; tile < n; tile += 16) {
    left[t.y][t.x] = a[at.y * n + tile + t.x];
    right[t.y][t.x] = b[(tile + t.y) * n + at.x];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint k = 0; k < 16; k++) sum += left[t.y][k] * right[k][t.x];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  out[at.y * n + at.x] = sum;
}

kernel void histogram(device atomic_uint* out, device const float* a, constant uint& n,
                      uint i [[thread_position_in_grid]], uint t [[thread_position_in_threadgroup]],
                      uint all [[threads_per_grid]]) {
  threadgroup atomic_uint bins[256];
  atomic_store_explicit(&bins[t], 0, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint j = i; j < n; j += all) atomic_fetch_add_explicit(&bins[uint(a[j] * 256)], 1, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  atomic_fetch_add_explicit(&out[t], atomic_load_explicit(&bins[t], memory_order_relaxed), memory_order_relaxed);
}

kernel void scan(device float* out, device const float* a, uint i [[thread_position_in_grid]],
                 uint t [[thread_position_in_threadgroup]], uint size [[threads_per_threadgroup]]) {
  threadgroup float sums[256];
  sums[t] = a[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint step = 1; step < size; step *= 2) {
    float before = t >= step ? sums[t - step] : 0.0f;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    sums[t] += before;
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  out[i] = sums[t];
}

kernel void blur(device float* out, device const float* a, constant uint& n, uint2 at [[thread_position_in_grid]]) {
  if (at.x >= n || at.y >= n) return;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++) {
    for (int dx = -2; dx <= 2; dx++) {
      int x = clamp(int(at.x) + dx, 0, int(n) - 1), y = clamp(int(at.y) + dy, 0, int(n) - 1);
      sum += a[y * n + x];
    }
  }
  out[at.y * n + at.x] = sum / 25;
}

kernel void n_body(device float4* out, device const float4* a, constant uint& n, uint i [[thread_position_in_grid]]) {
  float3 here = a[i].xyz, pull = 0;
  for (uint j = 0; j < n; j++) {
    float4 other = a[j];
    float3 apart = other.xyz - here;
    float closeness = rsqrt(dot(apart, apart) + 0.01f);
    pull += apart * (other.w * closeness * closeness * closeness);
  }
  out[i] = float4(pull, 0);
}

#define SAMPLED(name, how, shift) \
  kernel void name(texture2d<float, access::write> out, texture2d<float> a, uint2 at [[thread_position_in_grid]]) { \
    constexpr sampler s(address::clamp_to_edge, filter::how); \
    const float2 size(a.get_width(), a.get_height()); \
    float4 total = 0; \
    for (int dy = -1; dy <= 1; dy++) \
      for (int dx = -1; dx <= 1; dx++) total += a.sample(s, (float2(at) + float2(dx, dy) + shift) / size); \
    out.write(total / 9, at); \
  }
SAMPLED(nearest_filter, nearest, 0.5f)
SAMPLED(linear_filter, linear, 0.75f)

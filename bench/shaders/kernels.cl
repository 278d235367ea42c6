// kernels.metal in OpenCL C.

kernel void add(global float* out, global const float* a, global const float* b) {
  uint i = get_global_id(0);
  out[i] = a[i] + b[i];
}

kernel void sigmoid(global float* out, global const float* a, uint n) {
  uint i = get_global_id(0);
  if (i >= n) return;
  out[i] = 1.0f / (1.0f + exp(-a[i]));
}

kernel void tree_sum(global float* out, global const float* a) {
  local float partial[256];
  uint t = get_local_id(0);
  partial[t] = a[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint s = get_local_size(0) / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (t == 0) out[get_group_id(0)] = partial[0];
}

// PoCL needs every sub-group to reach a sub-group function, so the second sum is not behind the test.
__attribute__((intel_reqd_sub_group_size(32))) kernel void lane_sum(global float* out, global const float* a) {
  local float partial[8];
  uint lane = get_sub_group_local_id(), simd = get_sub_group_id();
  float sum = sub_group_reduce_add(a[get_global_id(0)]);
  if (lane == 0) partial[simd] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  sum = sub_group_reduce_add(lane < 8 ? partial[lane] : 0.0f);
  if (simd == 0 && lane == 0) out[get_group_id(0)] = sum;
}

kernel void naive_matmul(global float* out, global const float* a, global const float* b, uint n) {
  uint x = get_global_id(0), y = get_global_id(1);
  if (x >= n || y >= n) return;
  float sum = 0;
  for (uint k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
  out[y * n + x] = sum;
}

kernel void tiled_matmul(global float* out, global const float* a, global const float* b, uint n) {
  local float left[16][16], right[16][16];
  uint x = get_global_id(0), y = get_global_id(1), tx = get_local_id(0), ty = get_local_id(1);
  float sum = 0;
  for (uint tile = 0; tile < n; tile += 16) {
    left[ty][tx] = a[y * n + tile + tx];
    right[ty][tx] = b[(tile + ty) * n + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < 16; k++) sum += left[ty][k] * right[k][tx];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[y * n + x] = sum;
}

kernel void histogram(global uint* out, global const float* a, uint n) {
  local uint bins[256];
  uint t = get_local_id(0), all = get_global_size(0);
  bins[t] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint j = get_global_id(0); j < n; j += all) atomic_add(&bins[(uint)(a[j] * 256)], 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&out[t], bins[t]);
}

kernel void scan(global float* out, global const float* a) {
  local float sums[256];
  uint i = get_global_id(0), t = get_local_id(0);
  sums[t] = a[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint step = 1; step < get_local_size(0); step *= 2) {
    float before = t >= step ? sums[t - step] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[t] += before;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[i] = sums[t];
}

kernel void blur(global float* out, global const float* a, uint n) {
  uint column = get_global_id(0), row = get_global_id(1);
  if (column >= n || row >= n) return;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++) {
    for (int dx = -2; dx <= 2; dx++) {
      int x = clamp((int)column + dx, 0, (int)n - 1), y = clamp((int)row + dy, 0, (int)n - 1);
      sum += a[y * n + x];
    }
  }
  out[row * n + column] = sum / 25;
}

kernel void n_body(global float4* out, global const float4* a, uint n) {
  uint i = get_global_id(0);
  float3 here = a[i].xyz, pull = 0;
  for (uint j = 0; j < n; j++) {
    float4 other = a[j];
    float3 apart = other.xyz - here;
    float closeness = rsqrt(dot(apart, apart) + 0.01f);
    pull += apart * (other.w * closeness * closeness * closeness);
  }
  out[i] = (float4)(pull, 0);
}

#define SAMPLED(name, filter, shift) \
  kernel void name(write_only image2d_t out, read_only image2d_t a) { \
    const sampler_t s = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP_TO_EDGE | filter; \
    const int2 at = (int2)(get_global_id(0), get_global_id(1)); \
    const float2 size = (float2)(get_image_width(a), get_image_height(a)); \
    float4 total = 0; \
    for (int dy = -1; dy <= 1; dy++) \
      for (int dx = -1; dx <= 1; dx++) total += read_imagef(a, s, (convert_float2(at) + (float2)(dx, dy) + shift) / size); \
    write_imagef(out, at, total / 9); \
  }
SAMPLED(nearest_filter, CLK_FILTER_NEAREST, 0.5f)
SAMPLED(linear_filter, CLK_FILTER_LINEAR, 0.75f)

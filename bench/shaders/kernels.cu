// kernels.metal in CUDA C++.
#define KERNEL extern "C" __global__ void
#define POSITION(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)

KERNEL add(float* out, const float* a, const float* b) {
  unsigned i = POSITION(x);
  out[i] = a[i] + b[i];
}

KERNEL sigmoid(float* out, const float* a, unsigned n) {
  unsigned i = POSITION(x);
  if (i >= n) return;
  out[i] = 1.0f / (1.0f + expf(-a[i]));
}

KERNEL tree_sum(float* out, const float* a) {
  __shared__ float partial[256];
  unsigned t = threadIdx.x;
  partial[t] = a[POSITION(x)];
  __syncthreads();
  for (unsigned s = blockDim.x / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

__device__ float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

KERNEL lane_sum(float* out, const float* a) {
  __shared__ float partial[8];
  unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float sum = warp_sum(a[POSITION(x)]);
  if (lane == 0) partial[warp] = sum;
  __syncthreads();
  if (warp == 0) {
    sum = warp_sum(lane < 8 ? partial[lane] : 0.0f);
    if (lane == 0) out[blockIdx.x] = sum;
  }
}

KERNEL naive_matmul(float* out, const float* a, const float* b, unsigned n) {
  unsigned x = POSITION(x), y = POSITION(y);
  if (x >= n || y >= n) return;
  float sum = 0;
  for (unsigned k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
  out[y * n + x] = sum;
}

KERNEL tiled_matmul(float* out, const float* a, const float* b, unsigned n) {
  __shared__ float left[16][16], right[16][16];
  unsigned x = POSITION(x), y = POSITION(y), tx = threadIdx.x, ty = threadIdx.y;
  float sum = 0;
  for (unsigned tile = 0; tile < n; tile += 16) {
    left[ty][tx] = a[y * n + tile + tx];
    right[ty][tx] = b[(tile + ty) * n + x];
    __syncthreads();
    for (unsigned k = 0; k < 16; k++) sum += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  out[y * n + x] = sum;
}

KERNEL histogram(unsigned* out, const float* a, unsigned n) {
  __shared__ unsigned bins[256];
  unsigned t = threadIdx.x, all = gridDim.x * blockDim.x;
  bins[t] = 0;
  __syncthreads();
  for (unsigned j = POSITION(x); j < n; j += all) atomicAdd(&bins[unsigned(a[j] * 256)], 1);
  __syncthreads();
  atomicAdd(&out[t], bins[t]);
}

KERNEL scan(float* out, const float* a) {
  __shared__ float sums[256];
  unsigned i = POSITION(x), t = threadIdx.x;
  sums[t] = a[i];
  __syncthreads();
  for (unsigned step = 1; step < blockDim.x; step *= 2) {
    float before = t >= step ? sums[t - step] : 0.0f;
    __syncthreads();
    sums[t] += before;
    __syncthreads();
  }
  out[i] = sums[t];
}

KERNEL blur(float* out, const float* a, unsigned n) {
  unsigned column = POSITION(x), row = POSITION(y);
  if (column >= n || row >= n) return;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++) {
    for (int dx = -2; dx <= 2; dx++) {
      int x = min(max(int(column) + dx, 0), int(n) - 1), y = min(max(int(row) + dy, 0), int(n) - 1);
      sum += a[y * n + x];
    }
  }
  out[row * n + column] = sum / 25;
}

KERNEL n_body(float4* out, const float4* a, unsigned n) {
  unsigned i = POSITION(x);
  float4 here = a[i], pull = {};
  for (unsigned j = 0; j < n; j++) {
    float4 other = a[j];
    float dx = other.x - here.x, dy = other.y - here.y, dz = other.z - here.z;
    float closeness = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
    float weight = other.w * closeness * closeness * closeness;
    pull.x += dx * weight, pull.y += dy * weight, pull.z += dz * weight;
  }
  out[i] = pull;
}

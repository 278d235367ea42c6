// Samplers, and the filtering that they describe.
#pragma once

#include "pixels.h"

_MB_NAMESPACE(metal)

// kernel/device/sampler.ts depends on the order of these.
enum class coord { normalized, pixel };
enum class filter { nearest, linear };
enum class mag_filter { nearest, linear };
enum class min_filter { nearest, linear };
enum class mip_filter { none, nearest, linear };
enum class address { clamp_to_edge, clamp_to_zero, repeat, mirrored_repeat, clamp_to_border };
enum class s_address { clamp_to_edge, clamp_to_zero, repeat, mirrored_repeat, clamp_to_border };
enum class t_address { clamp_to_edge, clamp_to_zero, repeat, mirrored_repeat, clamp_to_border };
enum class r_address { clamp_to_edge, clamp_to_zero, repeat, mirrored_repeat, clamp_to_border };
enum class border_color { transparent_black, opaque_black, opaque_white };
enum class component { x, y, z, w };

// Textures have one mipmap level, so these choose nothing but the filter.
struct level {
  float value;
  constexpr explicit level(float value) : value(value) {}
};
template <int Axes>
struct _mb_gradient : level {
  constexpr _mb_gradient(vec<float, Axes>, vec<float, Axes>) : level(0) {}
};
using gradient2d = _mb_gradient<2>;
using gradient3d = _mb_gradient<3>;
struct lod_clamp {
  constexpr lod_clamp(float, float) {}
};
struct max_anisotropy {
  constexpr explicit max_anisotropy(int) {}
};

struct sampler {
  coord _mb_coordinates = coord::normalized;
  filter _mb_magnify = filter::nearest, _mb_minify = filter::nearest;
  address _mb_modes[3] = {};
  border_color _mb_border = border_color::transparent_black;

  template <class... Settings>
    requires(!_mb::one_of<sampler, Settings...>)
  constexpr explicit(sizeof...(Settings) == 1) sampler(Settings... settings) {
    (set(settings), ...);
  }

 private:
  constexpr void set(coord value) { _mb_coordinates = value; }
  constexpr void set(filter value) { _mb_magnify = _mb_minify = value; }
  constexpr void set(mag_filter value) { _mb_magnify = filter(value); }
  constexpr void set(min_filter value) { _mb_minify = filter(value); }
  constexpr void set(address value) { _mb_modes[0] = _mb_modes[1] = _mb_modes[2] = value; }
  constexpr void set(s_address value) { _mb_modes[0] = address(value); }
  constexpr void set(t_address value) { _mb_modes[1] = address(value); }
  constexpr void set(r_address value) { _mb_modes[2] = address(value); }
  constexpr void set(border_color value) { _mb_border = value; }
  constexpr void set(mip_filter) {}
  constexpr void set(lod_clamp) {}
  constexpr void set(max_anisotropy) {}
};

_MB_END

_MB_NAMESPACE(_mb)

struct SamplerArgument {
  const char* fields;

  template <class P>
  _MB_INLINE metal::sampler as() const {
    using namespace metal;
    const int* words = reinterpret_cast<const int*>(fields);
    return sampler(coord(words[0]), filter(words[1]), s_address(words[2]), t_address(words[3]), r_address(words[4]));
  }
};

// A place between pixels, in the first `Axes` axes of a texture. The slice of an array is the third axis, unfiltered.
template <class T, int Axes>
struct Sampling {
  const Pixels& pixels;
  const metal::sampler& sampler;
  bool linear;
  int first[3] = {};
  float weight[3] = {};

  _MB_INLINE Sampling(const Pixels& pixels, const metal::sampler& sampler, float3 at, int3 offset, int slice,
                      bool linear)
      : pixels(pixels), sampler(sampler), linear(linear) {
    first[2] = clamped(slice, 0, pixels.slices - 1);
    _MB_EACH_LANE for (int axis = 0; axis < Axes; axis++) {
      const float scale = sampler._mb_coordinates == metal::coord::normalized ? extent(axis) : 1;
      // Pixel centres lie at halves.
      const float position = clamped(at[axis] * scale - (linear ? 0.5f : 0.0f), -0x1p30f, 0x1p30f),
                  whole = metal::floor(position);
      first[axis] = int(whole) + offset[axis];
      weight[axis] = position - whole;
    }
  }

  _MB_INLINE vec<T, 4> corner(int dx, int dy, int dz) const {
    const int x = wrapped(0, first[0] + dx), y = wrapped(1, first[1] + dy), z = wrapped(2, first[2] + dz);
    if (pixels.holds(x, y, z)) return pixels.load<T>(x, y, z);
    const int axis = x < 0 || x >= pixels.width ? 0 : y < 0 || y >= pixels.height ? 1 : 2;
    if (sampler._mb_modes[axis] != metal::address::clamp_to_border) return pixels.blank<T>();
    const bool white = sampler._mb_border == metal::border_color::opaque_white;
    return {vec<T, 3>(white), sampler._mb_border != metal::border_color::transparent_black};
  }

  _MB_INLINE vec<T, 4> value() const {
    if constexpr (Floating<T>) {
      if (linear) return along<Axes - 1>(0, 0);
    }
    return corner(0, 0, 0);
  }

 private:
  _MB_INLINE int extent(int axis) const { return axis == 0 ? pixels.width : axis == 1 ? pixels.height : pixels.slices; }

  _MB_INLINE int wrapped(int axis, int index) const {
    using metal::address;
    const int size = extent(axis);
    const address mode = sampler._mb_modes[axis];
    if (axis >= Axes || mode == address::clamp_to_zero || mode == address::clamp_to_border) return index;
    if (mode == address::clamp_to_edge) return clamped(index, 0, size - 1);
    const int period = mode == address::repeat ? size : 2 * size, phase = (index % period + period) % period;
    return phase < size ? phase : period - 1 - phase;
  }

  template <int Axis>
  _MB_INLINE vec<T, 4> along(int dy, int dz) const {
    const auto side = [&](int step) {
      if constexpr (Axis == 0) return corner(step, dy, dz);
      else return along<Axis - 1>(Axis == 1 ? step : dy, Axis == 2 ? step : dz);
    };
    return side(0) * (1 - weight[Axis]) + side(1) * weight[Axis];
  }
};

_MB_END

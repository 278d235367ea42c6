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

// A place between pixels along one axis.
struct Between {
  int first, size;
  float weight;
  metal::address mode;

  _MB_INLINE bool has_border() const {
    return mode == metal::address::clamp_to_zero || mode == metal::address::clamp_to_border;
  }

  // Outside the texture only where there is a border.
  _MB_INLINE int pixel(int step) const {
    const int index = first + step;
    if (mode == metal::address::clamp_to_edge) return clamped(index, 0, size - 1);
    if (has_border() || __builtin_expect(unsigned(index) < unsigned(size), true)) return index;
    const int period = mode == metal::address::repeat ? size : 2 * size, rest = index % period;
    const int phase = rest < 0 ? rest + period : rest;
    return phase < size ? phase : period - 1 - phase;
  }

  _MB_INLINE bool lacks(int pixel) const { return has_border() && unsigned(pixel) >= unsigned(size); }
};

// A place in the first `Axes` axes of a texture. The slice of an array is the third axis, unfiltered.
template <class T, int Axes>
struct Sampling {
  const Pixels pixels;
  const metal::border_color border_color;
  const bool linear;
  const Between x, y, z;

  _MB_INLINE Sampling(const Pixels& pixels, const metal::sampler& sampler, float3 at, int3 offset, int slice,
                      bool linear)
      : pixels(pixels),
        border_color(sampler._mb_border),
        linear(linear),
        x(place<0>(sampler, at.x, offset.x, pixels.width)),
        y(place<1>(sampler, at.y, offset.y, pixels.height)),
        z(place<2>(sampler, at.z, Axes < 3 ? slice : offset.z, pixels.slices)) {}

  _MB_INLINE vec<T, 4> corner(int dx, int dy) const {
    const int3 at(x.pixel(dx), y.pixel(dy), z.pixel(0));
    return holds(at) ? pixels.load<T>(at.x, at.y, at.z) : border(at);
  }

  _MB_INLINE vec<T, 4> value() const {
    if constexpr (Floating<T>) {
      const Channels sum = (linear ? blended() : unscaled(0)) / pixels.unit();
      return {sum[0], sum[1], sum[2], sum[3]};
    } else {
      return corner(0, 0);
    }
  }

 private:
  template <int Axis>
  _MB_INLINE Between place(const metal::sampler& sampler, float at, int offset, int size) const {
    if constexpr (Axis >= Axes) return {offset, size, 0, metal::address::clamp_to_edge};
    const float scale = sampler._mb_coordinates == metal::coord::normalized ? size : 1;
    // Pixel centres lie at halves.
    const float position = clamped(at * scale - (linear ? 0.5f : 0.0f), -0x1p30f, 0x1p30f);
    const float whole = metal::floor(position);
    return {int(whole) + offset, size, position - whole, sampler._mb_modes[Axis]};
  }

  _MB_INLINE bool holds(int3 at) const {
    return __builtin_expect(!x.lacks(at.x) && !y.lacks(at.y) && !z.lacks(at.z), true);
  }

  _MB_INLINE vec<T, 4> border(int3 at) const {
    const metal::address mode = x.lacks(at.x) ? x.mode : y.lacks(at.y) ? y.mode : z.mode;
    if (mode != metal::address::clamp_to_border) return pixels.blank<T>();
    return {vec<T, 3>(border_color == metal::border_color::opaque_white),
            border_color != metal::border_color::transparent_black};
  }

  // The bits of `corner` are the steps along the axes.
  _MB_INLINE Channels unscaled(int corner) const {
    const int3 at(x.pixel(corner & 1), y.pixel(corner >> 1 & 1), z.pixel(corner >> 2));
    return holds(at) ? pixels.unscaled(at.x, at.y, at.z) : channels_of(border(at)) * pixels.unit();
  }

  _MB_INLINE Channels blended() const {
    Channels corners[1 << Axes];
    _MB_EACH_LANE for (int i = 0; i < 1 << Axes; i++) corners[i] = unscaled(i);
    _MB_EACH_LANE for (int axis = 0; axis < Axes; axis++) {
      const float weight = axis == 0 ? x.weight : axis == 1 ? y.weight : z.weight;
      _MB_EACH_LANE for (int i = 0; i < 1 << Axes; i += 2 << axis) corners[i] =
          corners[i] * (1 - weight) + corners[i + (1 << axis)] * weight;
    }
    return corners[0];
  }
};

_MB_END

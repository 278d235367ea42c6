// Textures. As on an Apple GPU, a read outside one gives zero and a write outside one is dropped.
#pragma once

#include "sampler.h"

#ifdef _MB_CHECKED
#include "runtime/checked.h"
#endif

_MB_NAMESPACE(metal)
enum class access { sample, read, write, read_write };
// Our textures are coherent throughout the device either way.
enum memory_coherence { memory_coherence_threadgroup, memory_coherence_device };
_MB_END

_MB_NAMESPACE(_mb)

// Holds uint or ushort coordinates, which Metal offers as two overloads.
template <int Axes>
struct Texel {
  int3 at;

  template <Numeric Position>
    requires(Axes == 1 ? Scalar<Position> : Scalar<Position> || lanes<Position> == Axes)
  _MB_INLINE Texel(Position position) : at(0) {
    static_assert(Scalar<Position> || one_of<Element<Position>, uint, ushort>,
                  "a texture's read and write take uint or ushort coordinates: cast them, as in uint2(p)");
    _MB_EACH_LANE for (int axis = 0; axis < Axes; axis++) at[axis] = convert<int>(lane(position, axis));
  }

  template <Scalar... Parts>
    requires(sizeof...(Parts) == Axes && Axes > 1)
  _MB_INLINE Texel(Parts... parts) : Texel(vec<uint, Axes>(vec<int, Axes>(parts...))) {}
};

// A place in an array of textures. A float that is given for one saturates.
struct Slice {
  uint index;

  template <class T>
  _MB_INLINE Slice(T given) : index(toward<uint>(given)) {}
};

template <class T, int Axes>
using Coordinates = Choose<Axes == 1, T, vec<T, Axes>>;

template <class T, int Axes>
_MB_INLINE vec<T, 3> widened(Coordinates<T, Axes> value) {
  vec<T, 3> result(0);
  _MB_EACH_LANE for (int axis = 0; axis < Axes; axis++) result[axis] = lane(value, axis);
  return result;
}

template <class T, metal::access Access, int Axes, bool IsArray>
struct Texture {
  static_assert(one_of<T, float, Half, int, uint, short, ushort>,
                "a texture holds float, half, int, uint, short or ushort");
  using Pixel = vec<T, 4>;
  using Position = Coordinates<float, Axes>;
  using Offset = Coordinates<int, Axes>;
  using Sampler = const metal::sampler&;

  Pixels _mb_pixels;

  _MB_INLINE Texture() : _mb_pixels{} {}
  _MB_INLINE explicit Texture(const Pixels& pixels) : _mb_pixels(pixels) {}

  _MB_INLINE uint get_width(uint = 0) const { return _mb_pixels.width; }
  _MB_INLINE uint get_height(uint = 0) const
    requires(Axes >= 2)
  {
    return _mb_pixels.height;
  }
  _MB_INLINE uint get_depth(uint = 0) const
    requires(Axes == 3)
  {
    return _mb_pixels.slices;
  }
  _MB_INLINE uint get_array_size() const
    requires IsArray
  {
    return _mb_pixels.slices;
  }
  _MB_INLINE uint get_num_mip_levels() const { return 1; }
  _MB_INLINE void fence() const { asm volatile("" ::: "memory"); }

  _MB_INLINE Pixel read(Texel<Axes> texel, uint = 0) const
    requires(!IsArray)
  {
    return load(texel.at);
  }
  _MB_INLINE Pixel read(Texel<Axes> texel, Slice slice, uint = 0) const
    requires IsArray
  {
    return load({texel.at.x, texel.at.y, slice.index});
  }

  _MB_INLINE void write(Pixel pixel, Texel<Axes> texel, uint = 0) const
    requires(!IsArray)
  {
    store(pixel, texel.at);
  }
  _MB_INLINE void write(Pixel pixel, Texel<Axes> texel, Slice slice, uint = 0) const
    requires IsArray
  {
    store(pixel, {texel.at.x, texel.at.y, slice.index});
  }

  _MB_INLINE Pixel sample(Sampler s, Position at, Offset offset = 0) const
    requires(!IsArray)
  {
    return sample(s, at, metal::level(0), offset);
  }
  _MB_INLINE Pixel sample(Sampler s, Position at, metal::level level, Offset offset = 0) const
    requires(!IsArray)
  {
    return filtered(s, at, 0, level, offset);
  }
  _MB_INLINE Pixel sample(Sampler s, Position at, Slice slice, Offset offset = 0) const
    requires IsArray
  {
    return filtered(s, at, slice.index, metal::level(0), offset);
  }
  _MB_INLINE Pixel sample(Sampler s, Position at, Slice slice, metal::level level, Offset offset = 0) const
    requires IsArray
  {
    return filtered(s, at, slice.index, level, offset);
  }

  _MB_INLINE Pixel gather(Sampler s, Position at, Offset offset = 0, metal::component which = metal::component::x) const
    requires(Axes == 2 && !IsArray)
  {
    return gathered(s, at, 0, offset, int(which));
  }
  _MB_INLINE Pixel gather(Sampler s, Position at, Slice slice, Offset offset = 0,
                          metal::component which = metal::component::x) const
    requires(Axes == 2 && IsArray)
  {
    return gathered(s, at, slice.index, offset, int(which));
  }

 private:
  // half is filtered in float, and rounded once.
  using Wide = Choose<Floating<T>, float, T>;

  _MB_INLINE bool holds(int3 at, [[maybe_unused]] bool writes) const {
    const Pixels& pixels = _mb_pixels;
    const bool is_inside = pixels.holds(at.x, at.y, at.z);
#ifdef _MB_CHECKED
    if (!is_inside)
      _mb_checked_texel(pixels.address, at.x, at.y, at.z, pixels.width, pixels.height, pixels.slices, writes);
#endif
    return is_inside;
  }

  _MB_INLINE Pixel load(int3 at) const {
    static_assert(Access != metal::access::write,
                  "this texture is write-only: reading needs access::read or access::read_write");
    return holds(at, false) ? _mb_pixels.load<T>(at.x, at.y, at.z) : _mb_pixels.blank<T>();
  }

  _MB_INLINE void store(Pixel pixel, int3 at) const {
    static_assert(Access == metal::access::write || Access == metal::access::read_write,
                  "this texture is read-only: writing needs access::write or access::read_write");
    if (holds(at, true)) _mb_pixels.store(pixel, at.x, at.y, at.z);
  }

  _MB_INLINE Sampling<Wide, Axes> sampling(Sampler s, Position at, uint slice, Offset offset, bool linear) const {
    static_assert(Access == metal::access::sample, "sampling needs a texture with access::sample");
    return {_mb_pixels, s, widened<float, Axes>(at), widened<int, Axes>(offset), int(smaller(slice, 1u << 30)), linear};
  }

  _MB_INLINE Pixel filtered(Sampler s, Position at, uint slice, metal::level level, Offset offset) const {
    const bool linear = Floating<T> && (level.value > 0 ? s._mb_minify : s._mb_magnify) == metal::filter::linear;
    return Pixel(sampling(s, at, slice, offset, linear).value());
  }

  // Anticlockwise from the lower left.
  _MB_INLINE Pixel gathered(Sampler s, Position at, uint slice, Offset offset, int channel) const {
    const auto around = sampling(s, at, slice, offset, true);
    return {around.corner(0, 1)[channel], around.corner(1, 1)[channel], around.corner(1, 0)[channel],
            around.corner(0, 0)[channel]};
  }
};

_MB_END

_MB_NAMESPACE(metal)

#define _MB_TEXTURE(name, axes, is_array, usual)                                                     \
  template <class T, access Access = access::usual, memory_coherence = memory_coherence_threadgroup> \
  struct name : _mb::Texture<T, Access, axes, is_array> {                                            \
    using _mb::Texture<T, Access, axes, is_array>::Texture;                                          \
  };
_MB_TEXTURE(texture1d, 1, false, sample)
_MB_TEXTURE(texture1d_array, 1, true, sample)
_MB_TEXTURE(texture2d, 2, false, sample)
_MB_TEXTURE(texture2d_array, 2, true, sample)
_MB_TEXTURE(texture3d, 3, false, sample)
_MB_TEXTURE(texture_buffer, 1, false, read)

template <class Texture>
_MB_INLINE bool is_null_texture(const Texture& texture) {
  return texture._mb_pixels.width == 0;
}

_MB_END

#pragma once

#import <Metal/Metal.h>

#include "apple/bridge.h"

namespace metalbook {

// Encodes commands, opening a pass whenever their kind changes. Each pass waits for the last through one fence, so
// that even work on unrelated buffers runs in order: users' fences and events, and GPU times, rest on that.
class Encoder {
 public:
  // It adds to `buffers`, because MPSGraph may commit the last of them and go on in a new one.
  Encoder(NSMutableArray<id<MTLCommandBuffer>>* buffers, id<MTLFence> fence) : buffers_(buffers), fence_(fence) {}
  Encoder(const Encoder&) = delete;
  // Metal ends the process if a pass is dropped while it is open.
  ~Encoder() { endPass(); }

  void encode(const Fields& command);

 private:
  id<MTLComputeCommandEncoder> compute();
  id<MTLBlitCommandEncoder> blit();
  void endPass();
  void dispatch(const Fields& command, bool isIndirect);
  void copyPixels(const Fields& command, bool toTexture);

  NSMutableArray<id<MTLCommandBuffer>>* buffers_;
  id<MTLFence> fence_;
  id<MTLComputeCommandEncoder> compute_;
  id<MTLBlitCommandEncoder> blit_;
};

// In graphs.mm.
void encodeGraph(NSMutableArray<id<MTLCommandBuffer>>* buffers, const Fields& command);

}  // namespace metalbook

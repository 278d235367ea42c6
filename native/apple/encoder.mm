#include "apple/encoder.h"

namespace metalbook {
namespace {

MTLSize sizeOf(const std::vector<NSUInteger>& lengths) { return {lengths.at(0), lengths.at(1), lengths.at(2)}; }

}  // namespace

void Encoder::encode(const Fields& command) {
  const std::string kind = command.word("kind");
  if (kind == "dispatch" || kind == "indirect") {
    dispatch(command, kind == "indirect");
  } else if (kind == "copy") {
    [blit() copyFromBuffer:command.object("from")
              sourceOffset:command.count("fromOffset")
                  toBuffer:command.object("to")
         destinationOffset:command.count("toOffset")
                      size:command.count("length")];
  } else if (kind == "clear") {
    [blit() fillBuffer:command.object("buffer") range:NSRange{0, command.count("length")} value:0];
  } else if (kind == "graph") {
    endPass();
    encodeGraph(buffers_, command);
  } else {
    copyPixels(command, kind == "toTexture");
  }
}

id<MTLComputeCommandEncoder> Encoder::compute() {
  if (!compute_) {
    endPass();
    compute_ = required([buffers_.lastObject computeCommandEncoderWithDispatchType:MTLDispatchTypeSerial], nil);
    [compute_ waitForFence:fence_];
  }
  return compute_;
}

// One pass a copy: Metal promises no order between the copies of one pass.
id<MTLBlitCommandEncoder> Encoder::blit() {
  endPass();
  blit_ = required([buffers_.lastObject blitCommandEncoder], nil);
  [blit_ waitForFence:fence_];
  return blit_;
}

void Encoder::endPass() {
  [compute_ updateFence:fence_];
  [compute_ endEncoding];
  [blit_ updateFence:fence_];
  [blit_ endEncoding];
  compute_ = nil;
  blit_ = nil;
}

void Encoder::dispatch(const Fields& command, bool isIndirect) {
  id<MTLComputeCommandEncoder> pass = compute();
  [pass setComputePipelineState:command.object("pipeline")];
  for (const Fields& argument : command.records("bindings")) {
    const std::string kind = argument.word("kind");
    const NSUInteger index = argument.count("index");
    if (kind == "buffer") {
      [pass setBuffer:argument.object("object") offset:argument.count("offset") atIndex:index];
    } else if (kind == "bytes") {
      const Bytes bytes = argument.bytes("bytes");
      [pass setBytes:bytes.data length:bytes.length atIndex:index];
    } else if (kind == "texture") {
      [pass setTexture:argument.object("object") atIndex:index];
    } else if (kind == "sampler") {
      [pass setSamplerState:argument.object("object") atIndex:index];
    } else {
      [pass setThreadgroupMemoryLength:argument.count("length") atIndex:index];
    }
  }
  const MTLSize threadgroup = sizeOf(command.counts("threadgroup"));
  if (isIndirect) {
    [pass dispatchThreadgroupsWithIndirectBuffer:command.object("buffer")
                            indirectBufferOffset:command.count("offset")
                           threadsPerThreadgroup:threadgroup];
  } else {
    [pass dispatchThreads:sizeOf(command.counts("threads")) threadsPerThreadgroup:threadgroup];
  }
}

void Encoder::copyPixels(const Fields& command, bool toTexture) {
  id<MTLBuffer> buffer = command.object("buffer");
  id<MTLTexture> texture = command.object("texture");
  const MTLSize size{texture.width, texture.height, texture.depth};
  const MTLOrigin corner{0, 0, 0};
  const NSUInteger row = command.count("bytesPerRow");
  const NSUInteger sliceBytes = row * size.height * size.depth;
  const NSUInteger image = size.depth > 1 ? row * size.height : 0;
  id<MTLBlitCommandEncoder> pass = blit();
  for (NSUInteger slice = 0; slice < texture.arrayLength; slice++) {
    if (toTexture) {
      [pass copyFromBuffer:buffer
                 sourceOffset:slice * sliceBytes
            sourceBytesPerRow:row
          sourceBytesPerImage:image
                   sourceSize:size
                    toTexture:texture
             destinationSlice:slice
             destinationLevel:0
            destinationOrigin:corner];
    } else {
      [pass copyFromTexture:texture
                       sourceSlice:slice
                       sourceLevel:0
                      sourceOrigin:corner
                        sourceSize:size
                          toBuffer:buffer
                 destinationOffset:slice * sliceBytes
            destinationBytesPerRow:row
          destinationBytesPerImage:image];
    }
  }
}

}  // namespace metalbook

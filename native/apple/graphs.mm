// Builds an MPSGraph from the list of nodes that kernel/ops/libraries/mps-graph.ts writes.
#import <MetalPerformanceShadersGraph/MetalPerformanceShadersGraph.h>

#include "apple/encoder.h"

@interface MetalbookGraph : NSObject {
 @public
  MPSGraph* graph;
  MPSGraphExecutionDescriptor* execution;
  // The inputs, then the output: the order of a command's buffers.
  std::vector<MPSGraphTensor*> stored;
}
@end

@implementation MetalbookGraph
@end

namespace metalbook {
namespace {

const std::map<std::string, MPSDataType> dataTypes{
    {"float32", MPSDataTypeFloat32},
    {"float16", MPSDataTypeFloat16},
    {"bfloat16", MPSDataTypeBFloat16},
};

MPSGraphTensor* convolve(MPSGraph* graph, MPSGraphTensor* images, MPSGraphTensor* weights, const Fields& node) {
  const auto stride = node.counts("stride"), dilation = node.counts("dilation"), padding = node.counts("padding");
  MPSGraphConvolution2DOpDescriptor* descriptor =
      [MPSGraphConvolution2DOpDescriptor descriptorWithStrideInX:stride.at(1)
                                                       strideInY:stride.at(0)
                                                 dilationRateInX:dilation.at(1)
                                                 dilationRateInY:dilation.at(0)
                                                          groups:node.count("groups")
                                                     paddingLeft:padding.at(2)
                                                    paddingRight:padding.at(3)
                                                      paddingTop:padding.at(0)
                                                   paddingBottom:padding.at(1)
                                                    paddingStyle:MPSGraphPaddingStyleExplicit
                                                      dataLayout:MPSGraphTensorNamedDataLayoutNCHW
                                                   weightsLayout:MPSGraphTensorNamedDataLayoutOIHW];
  return [graph convolution2DWithSourceTensor:images
                                weightsTensor:weights
                                   descriptor:required(descriptor, nil)
                                         name:nil];
}

MPSGraphTensor* build(MPSGraph* graph, const Fields& node, const std::vector<MPSGraphTensor*>& earlier) {
  const std::string op = node.word("op");
  const auto operands = node.counts("operands");
  const auto x = [&](size_t position) { return earlier.at(operands.at(position)); };
  if (op == "input")
    return [graph placeholderWithShape:node.integers("shape") dataType:named(dataTypes, node.word("dtype")) name:nil];
  if (op == "broadcast") return [graph broadcastTensor:x(0) toShape:node.integers("shape") name:nil];
  if (op == "transpose") return [graph transposeTensor:x(0) permutation:node.integers("axes") name:nil];
  if (op == "matmul") return [graph matrixMultiplicationWithPrimaryTensor:x(0) secondaryTensor:x(1) name:nil];
  if (op == "convolve") return convolve(graph, x(0), x(1), node);
  throw std::runtime_error("A graph has no operation \"" + op + "\".");
}

// By default MPSGraph may move operations to the Neural Engine, which is slow to compile for and less precise.
MPSGraphExecutionDescriptor* onGpuOnly() {
  MPSGraphCompilationDescriptor* compilation = [MPSGraphCompilationDescriptor new];
  compilation.optimizationLevel = MPSGraphOptimizationLevel0;
  MPSGraphExecutionDescriptor* execution = [MPSGraphExecutionDescriptor new];
  execution.compilationDescriptor = compilation;
  return execution;
}

Napi::Value newGraph(const Fields& in) {
  MetalbookGraph* self = [MetalbookGraph new];
  self->graph = [MPSGraph new];
  self->execution = onGpuOnly();
  std::vector<MPSGraphTensor*> tensors;
  for (const Fields& node : in.records("nodes")) {
    tensors.push_back(build(self->graph, node, tensors));
    if (node.word("op") == "input") self->stored.push_back(tensors.back());
  }
  self->stored.push_back(tensors.back());
  return toHandle(in.env(), self);
}

}  // namespace

void encodeGraph(NSMutableArray<id<MTLCommandBuffer>>* buffers, const Fields& command) {
  MetalbookGraph* self = command.object("graph");
  NSMutableDictionary<MPSGraphTensor*, MPSGraphTensorData*>* feeds = [NSMutableDictionary new];
  NSMutableDictionary<MPSGraphTensor*, MPSGraphTensorData*>* results = [NSMutableDictionary new];
  const std::vector<Fields> operands = command.records("operands");
  for (size_t i = 0; i < operands.size(); i++) {
    const Fields& operand = operands[i];
    MPSGraphTensorData* data = [[MPSGraphTensorData alloc] initWithMTLBuffer:operand.object("buffer")
                                                                       shape:operand.integers("shape")
                                                                    dataType:named(dataTypes, operand.word("dtype"))];
    (i + 1 < operands.size() ? feeds : results)[self->stored.at(i)] = required(data, nil);
  }
  MPSCommandBuffer* continuing = [MPSCommandBuffer commandBufferWithCommandBuffer:buffers.lastObject];
  const auto failure = attempt([&] {
    [self->graph encodeToCommandBuffer:continuing
                                 feeds:feeds
                      targetOperations:nil
                     resultsDictionary:results
                   executionDescriptor:self->execution];
  });
  if (continuing.rootCommandBuffer != buffers.lastObject) [buffers addObject:continuing.rootCommandBuffer];
  if (failure) throw std::runtime_error(*failure);
}

void exportGraphs(Napi::Object exports) { define(exports, "newGraph", newGraph); }

}  // namespace metalbook

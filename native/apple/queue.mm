// Commits batches of commands, and reports how each ended.
#include <memory>
#include <mutex>

#include "apple/encoder.h"

namespace metalbook {

// Metal writes it from a thread of its own.
struct Log {
  std::mutex mutex;
  std::vector<std::string> messages;
};

struct Batch {
  // None, if Metal would not make one.
  NSArray<id<MTLCommandBuffer>>* buffers;
  // Unlike a command buffer, it can be waited for with a timeout.
  dispatch_group_t running;
};

}  // namespace metalbook

@interface MetalbookQueue : NSObject {
 @public
  id<MTLCommandQueue> queue;
  id<MTLFence> fence;
  std::map<NSUInteger, metalbook::Batch> batches;
  id logState;
  std::shared_ptr<metalbook::Log> log;
}
@end

@implementation MetalbookQueue
@end

namespace metalbook {
namespace {

// Well past what JavaScript keeps in flight: a full queue would block where no interrupt reaches.
constexpr NSUInteger maxCommandBuffers = 1024;
constexpr NSInteger logBytes = 1 << 20;

Napi::Value newQueue(const Fields& in) {
  id<MTLDevice> device = in.object("device");
  MetalbookQueue* self = [MetalbookQueue new];
  self->queue = required([device newCommandQueueWithMaxCommandBufferCount:maxCommandBuffers], nil);
  self->fence = required([device newFence], nil);
  self->log = std::make_shared<Log>();
  return toHandle(in.env(), self);
}

API_AVAILABLE(macos(15.0)) id<MTLLogState> newLogState(id<MTLDevice> device, std::shared_ptr<Log> log) {
  MTLLogStateDescriptor* descriptor = [MTLLogStateDescriptor new];
  descriptor.level = MTLLogLevelDebug;
  descriptor.bufferSize = logBytes;
  NSError* error;
  id<MTLLogState> state = [device newLogStateWithDescriptor:descriptor error:&error];
  [required(state, error) addLogHandler:^(NSString*, NSString*, MTLLogLevel, NSString* message) {
    @autoreleasepool {
      const std::lock_guard<std::mutex> lock(log->mutex);
      log->messages.push_back(utf8(message));
    }
  }];
  return state;
}

id<MTLCommandBuffer> newCommandBuffer(MetalbookQueue* self, bool logs) {
  MTLCommandBufferDescriptor* descriptor = [MTLCommandBufferDescriptor new];
  if (@available(macOS 15.0, *)) {
    if (logs && !self->logState) self->logState = newLogState(self->queue.device, self->log);
    if (logs) descriptor.logState = self->logState;
  }
  return required([self->queue commandBufferWithDescriptor:descriptor], nil);
}

Napi::Value commit(const Fields& in) {
  MetalbookQueue* self = in.object("queue");
  const NSUInteger serial = in.count("serial");
  if (self->batches.count(serial) > 0) return in.env().Undefined();
  NSMutableArray<id<MTLCommandBuffer>>* buffers = [NSMutableArray new];
  const auto failure = attempt([&] {
    [buffers addObject:newCommandBuffer(self, in.flag("logs"))];
    Encoder encoder(buffers, self->fence);
    for (const Fields& command : in.records("commands")) encoder.encode(command);
  });
  dispatch_group_t running = dispatch_group_create();
  if (id<MTLCommandBuffer> last = buffers.lastObject) {
    dispatch_group_enter(running);
    [last addCompletedHandler:^(id<MTLCommandBuffer>) {
      dispatch_group_leave(running);
    }];
    [last commit];
  }
  self->batches[serial] = {buffers, running};
  return failure ? Napi::Value(Napi::String::New(in.env(), *failure)) : in.env().Undefined();
}

Napi::Value outcome(const Fields& in) {
  MetalbookQueue* self = in.object("queue");
  const NSUInteger serial = in.count("serial");
  self->batches.erase(self->batches.begin(), self->batches.lower_bound(serial));
  const Batch batch = self->batches.at(serial);
  if (!endsWithin(batch.running, in.count("timeoutMs"))) return in.env().Undefined();
  Napi::Object out = Napi::Object::New(in.env());
  for (id<MTLCommandBuffer> buffer in batch.buffers) {
    [buffer waitUntilCompleted];
    // Later failures only follow from the first.
    if (buffer.status != MTLCommandBufferStatusError || out.Has("error")) continue;
    out["error"] = toJS(in.env(), buffer.error.localizedDescription);
    out["errorCode"] = static_cast<double>(buffer.error.code);
  }
  out["startSeconds"] = batch.buffers.firstObject.GPUStartTime;
  out["endSeconds"] = batch.buffers.lastObject.GPUEndTime;
  return out;
}

Napi::Value takeLog(const Fields& in) {
  MetalbookQueue* self = in.object("queue");
  Napi::Array out = Napi::Array::New(in.env());
  const std::lock_guard<std::mutex> lock(self->log->mutex);
  for (const std::string& message : self->log->messages) out[out.Length()] = message;
  self->log->messages.clear();
  return out;
}

}  // namespace

void exportQueue(Napi::Object exports) {
  define(exports, "newQueue", newQueue);
  define(exports, "commit", commit);
  define(exports, "outcome", outcome);
  define(exports, "takeLog", takeLog);
}

}  // namespace metalbook

#include "apple/bridge.h"

@interface MetalbookJob : NSObject {
 @public
  dispatch_group_t running;
  metalbook::Result result;
  std::optional<std::string> failure;
}
@end

@implementation MetalbookJob
@end

namespace metalbook {

Napi::Value startJob(Napi::Env env, std::function<Result()> work, dispatch_queue_t queue) {
  MetalbookJob* job = [MetalbookJob new];
  job->running = dispatch_group_create();
  dispatch_group_async(job->running, queue, ^{
    job->failure = attempt([&] { job->result = work(); });
  });
  return toHandle(env, job);
}

bool endsWithin(dispatch_group_t running, NSUInteger timeoutMs) {
  return dispatch_group_wait(running, dispatch_time(DISPATCH_TIME_NOW, timeoutMs * NSEC_PER_MSEC)) == 0;
}

namespace {

Napi::Value hasFinished(const Fields& in) {
  MetalbookJob* job = in.object("job");
  return Napi::Boolean::New(in.env(), endsWithin(job->running, in.count("timeoutMs")));
}

Napi::Value takeResult(const Fields& in) {
  // Otherwise ARC may free the job while its result is being made.
  __attribute__((objc_precise_lifetime)) MetalbookJob* job = in.object("job");
  // The garbage collector cannot see how much the result holds.
  in.handle("job").object = nil;
  if (job->failure) throw std::runtime_error(*job->failure);
  return job->result ? job->result(in.env()) : in.env().Undefined();
}

Napi::Value release(const Fields& in) {
  in.handle("object").object = nil;
  return in.env().Undefined();
}

}  // namespace

void exportJobs(Napi::Object exports) {
  define(exports, "hasFinished", hasFinished);
  define(exports, "takeResult", takeResult);
  define(exports, "release", release);
}

}  // namespace metalbook

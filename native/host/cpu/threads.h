#pragma once

#include <functional>

namespace metalbook {

// A thread that can run shaders. std::thread gives 512 KB of stack on macOS, and a kernel in phases may take 1 MB.
void startThread(std::function<void()> body);

}  // namespace metalbook

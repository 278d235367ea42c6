// Messages on the socket between Node and a host: a list of byte strings, and at most one descriptor.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "common/system.h"

namespace metalbook {

struct Message {
  std::vector<std::string> fields;
  int descriptor = -1;
};

namespace detail {

struct Envelope {
  uint32_t fieldCount = 0;
  iovec body{&fieldCount, sizeof fieldCount};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{};

  Envelope() {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }
};

template <class Call>
ssize_t retrying(Call call) {
  ssize_t result;
  do result = call();
  while (result < 0 && errno == EINTR);
  return result;
}

template <class Transfer>
bool transferAll(size_t size, Transfer transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = retrying([&] { return transfer(done, size - done); });
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

inline bool sendAll(int socket, const void* data, size_t size) {
  return transferAll(size, [&](size_t at, size_t left) { return send(socket, (char*)data + at, left, MSG_NOSIGNAL); });
}

inline bool receiveAll(int socket, void* data, size_t size) {
  return transferAll(size, [&](size_t at, size_t left) { return recv(socket, (char*)data + at, left, 0); });
}

}  // namespace detail

// Waits only until there is something to read, since macOS reports a hang-up to no one but a reader.
inline bool hasHungUp(int socket, int timeoutMs) {
  pollfd watched{socket, POLLIN, 0};
  return poll(&watched, 1, timeoutMs) > 0 && (watched.revents & (POLLHUP | POLLERR | POLLNVAL)) != 0;
}

// False once the other side has gone.
inline bool sendMessage(int socket, const Message& message) {
  detail::Envelope envelope;
  envelope.fieldCount = message.fields.size();
  if (message.descriptor >= 0) {
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    memcpy(CMSG_DATA(rights), &message.descriptor, sizeof(int));
  } else {
    envelope.header.msg_control = nullptr;
    envelope.header.msg_controllen = 0;
  }
  if (detail::retrying([&] { return sendmsg(socket, &envelope.header, MSG_NOSIGNAL); }) <= 0) return false;
  for (const std::string& field : message.fields) {
    const uint32_t size = field.size();
    if (!detail::sendAll(socket, &size, sizeof size) || !detail::sendAll(socket, field.data(), size)) return false;
  }
  return true;
}

// Empty once the other side has gone.
inline std::optional<Message> receiveMessage(int socket) {
  detail::Envelope envelope;
  if (detail::retrying([&] { return recvmsg(socket, &envelope.header, MSG_WAITALL | os::receiveFlags); }) <= 0) {
    return std::nullopt;
  }
  Message message;
  if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) memcpy(&message.descriptor, CMSG_DATA(rights), sizeof(int));
  message.fields.resize(envelope.fieldCount);
  for (std::string& field : message.fields) {
    uint32_t size;
    if (!detail::receiveAll(socket, &size, sizeof size)) return std::nullopt;
    field.resize(size);
    if (!detail::receiveAll(socket, field.data(), size)) return std::nullopt;
  }
  return message;
}

}  // namespace metalbook

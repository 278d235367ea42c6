// `metalbook-listen COMMAND... CONNECTION_FILE` opens the kernel's ports, and then becomes the command.
//
// Jupyter connects a few milliseconds after it starts a kernel, long before Node could listen, and ZeroMQ waits 100 to
// 200 ms before it tries again. Whatever is not opened here is left to the kernel, which can say what is wrong.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace {

// What follows a key and its colon in flat JSON, or "".
const char* valueOf(const char* json, const char* key) {
  const char* found = strstr(json, key);
  if (!found) return "";
  found += strlen(key);
  return found + strspn(found, ": \t\r\n");
}

int listenAt(const char* ip, int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  if (port < 1 || port > 65535 || inet_pton(AF_INET, ip, &address.sin_addr) != 1) return -1;
  const int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 && listen(listener, SOMAXCONN) == 0) {
    return listener;
  }
  close(listener);
  return -1;
}

// Tells kernel/jupyter/protocol/connection.ts of each as `address=descriptor`.
void openPorts(const char* path) {
  char json[4096] = {}, ip[16], listeners[256] = {};
  FILE* file = fopen(path, "r");
  if (!file) return;
  const size_t size = fread(json, 1, sizeof json - 1, file);
  fclose(file);
  if (size == 0 || strncmp(valueOf(json, "\"transport\""), "\"tcp\"", 5) != 0) return;
  if (sscanf(valueOf(json, "\"ip\""), "\"%15[^\"]", ip) != 1) return;
  for (const char* key : {"\"shell_port\"", "\"iopub_port\"", "\"stdin_port\"", "\"control_port\"", "\"hb_port\""}) {
    const int port = atoi(valueOf(json, key)), listener = listenAt(ip, port);
    const size_t used = strlen(listeners);
    if (listener >= 0) snprintf(listeners + used, sizeof listeners - used, "tcp://%s:%d=%d&", ip, port, listener);
  }
  setenv("METALBOOK_LISTENERS", listeners, 1);
}

}  // namespace

int main(int argc, char** argv) {
  // `metalbook install` runs it so, to see that it can.
  if (argc < 2) return 0;
  openPorts(argv[argc - 1]);
  execvp(argv[1], argv + 1);
  perror(argv[1]);
  return 127;
}

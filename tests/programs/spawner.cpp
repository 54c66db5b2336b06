// The least that a guest can do to run a command: the benchmarks' baseline for the agent. For each byte that
// it reads, it spawns its arguments, waits for them, and writes a line with the microseconds that this took.
#include <array>
#include <chrono>
#include <cstdio>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int /*argc*/, char** argv) {
  for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) == 1;) {
    const auto begun = std::chrono::steady_clock::now();
    pid_t child = 0;
    int status = 0;
    if (::posix_spawn(&child, argv[1], nullptr, nullptr, argv + 1, environ) != 0 ||
        ::waitpid(child, &status, 0) != child || status != 0)
      return 1;
    const long microseconds = (std::chrono::steady_clock::now() - begun) / std::chrono::microseconds(1);
    std::array<char, 32> line{};
    const int length = std::snprintf(line.data(), line.size(), "%ld\n", microseconds);
    if (::write(STDOUT_FILENO, line.data(), length) != length) return 1;
  }
  return 0;
}

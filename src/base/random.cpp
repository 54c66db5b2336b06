#include "base/random.h"

#include <sys/random.h>

#include "base/error.h"

namespace airlock {

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = ::getrandom(bytes.data() + filled, count - filled, 0);
    if (got >= 0 || errno != EINTR) filled += check(got, "get random bytes");
  }
  return bytes;
}

std::string random_text(size_t length) {
  constexpr std::string_view kAlphabet = "0123456789abcdefghjkmnpqrstvwxyz";
  std::string text = random_bytes(length);
  for (char& c : text) c = kAlphabet[static_cast<unsigned char>(c) % kAlphabet.size()];
  return text;
}

}  // namespace airlock

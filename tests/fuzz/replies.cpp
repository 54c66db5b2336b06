// What an origin sends back, which a guest can often choose.
#include "base/http_parser.h"
#include "gateway/reply_filter.h"
#include "targets.h"

namespace airlock::fuzz {

void reply(std::string_view input) {
  const std::string secret = "SECRETxx";
  const size_t piece_size = 1 + take_byte(input);
  ReadBuffer buffer;
  buffer.commit(input.copy(buffer.prepare(input.size()).data(), input.size()));
  auto head = http::Parser(http::Parser::Expect::response).parse_head(buffer);
  if (!head) return;
  const bool framed = head->status == 101 || gateway::is_grpc(*head);
  const auto filter = gateway::ReplyFilter::open(*head, {{secret, "-fake-"}});
  require(http::serialize(*head).find(secret) == std::string::npos);
  if (!filter) return;

  std::string output;
  while (!buffer.data().empty() && output.size() < (size_t{1} << 20)) {
    std::string_view piece = buffer.data().substr(0, piece_size);
    buffer.consume(piece.size());
    while (!piece.empty()) output += filter->take(piece);
  }
  output += filter->finish();
  // Between messages, the bytes of a length can spell anything.
  require(framed || output.find(secret) == std::string::npos);
}

}  // namespace airlock::fuzz

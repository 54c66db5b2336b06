#include "wire/channel.h"

#include "base/os/sockets.h"
#include "model/audit_record.h"
#include "support.h"
#include "wire/agent.h"

namespace airlock::test {
namespace {

using wire::Channel;

std::string outcome_of_receiving(const std::string& bytes) {
  return error_of([&] {
    run_loop([](std::string input) -> Task<> {
      auto [ours, theirs] = make_socket_pair();
      write_all(theirs.get(), input);
      theirs.reset();
      Channel channel(std::move(ours));
      co_await channel.receive_call();
    }(bytes));
  });
}

TEST(Channel, RefusesWhatIsNotAWholeCallOfOurVersion) {
  const auto message = [](std::string_view text) {
    return wire::encode_frame(wire::FrameType::message, text);
  };
  const std::string call = message(encode(wire::make_call(wire::Freeze{})));
  EXPECT_EQ(outcome_of_receiving(call), "(no error)");
  EXPECT_THAT(outcome_of_receiving(call.substr(0, call.size() - 1)), HasSubstr("closed"));
  EXPECT_THAT(outcome_of_receiving("\1\xff\xff\xff\xff"), HasSubstr("not a frame"));
  EXPECT_THAT(outcome_of_receiving(message("[")), HasSubstr("bad message"));
  EXPECT_THAT(outcome_of_receiving(message(R"({"version":2})")), HasSubstr("version 2"));
  EXPECT_EQ(outcome_of_receiving(wire::encode_frame(
                wire::FrameType::failure, wire::encode_failure(Error(Code::file_error, "\x1b[2J")))),
            "\\x1b[2J");
}

TEST(Channel, ACancelledSendLeavesNoHalfFrameAndKeepsItsDescriptor) {
  run_loop([]() -> Task<> {
    auto [ours, theirs] = make_socket_pair();
    Channel sender(std::move(ours));
    Channel receiver(std::move(theirs), Channel::Descriptors::accept);
    const std::string large(2000000, 'x');
    EXPECT_FALSE(co_await race(sender.send(large, wire::attach(open_file("/dev/null", O_RDONLY))), yield()));
    std::string first;
    co_await both(sender.send(std::string("next")), store_result(receiver.receive<std::string>(), first));
    EXPECT_TRUE(first == large);
    EXPECT_TRUE(receiver.take_descriptor());
    EXPECT_EQ(co_await receiver.receive<std::string>(), "next");
  }());
}

TEST(Channel, EnqueuedMessagesShareWritesAndArriveInOrder) {
  run_loop([]() -> Task<> {
    auto [ours, theirs] = make_socket_pair();
    Channel sender(std::move(ours));
    Channel receiver(std::move(theirs));
    for (int number = 0; number < 5000; ++number) sender.enqueue(number);
    EXPECT_EQ(sender.backlog(), 3);
    co_await sender.flush();
    for (int number = 0; number < 5000; ++number) EXPECT_EQ(co_await receiver.receive<int>(), number);
  }());
}

TEST(Channel, ARecordNeedsOnlyItsChangedFields) {
  const AuditRecord record{.forwarded = true, .host = "example.com", .secrets = {"TOKEN"}};
  const json::object fields = changed_fields(record);
  EXPECT_EQ(fields.size(), 3);
  EXPECT_EQ(encode(from_json<AuditRecord>(fields, UnknownFields::refuse)), encode(record));
}

}  // namespace
}  // namespace airlock::test

#include "wire/channel.h"

#include "base/json_writer.h"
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
  std::string text;
  append_json_object(text, record, JsonFields::changed);
  EXPECT_EQ(text, R"({"forwarded":true,"host":"example.com","secrets":["TOKEN"]})");
  EXPECT_EQ(encode(decode<AuditRecord>(text, UnknownFields::refuse)), encode(record));
}

TEST(Channel, ARecordThatIsWrittenDirectlyHasTheTextOfItsEncoding) {
  check_property([] {
    const auto text = [] {
      return text_from({"a", "\"", "\\", "\n", std::string(1, '\0'), "\x7f", "\xff", "é", "{"}, 6);
    };
    AuditRecord record{.kind = AuditKind::template_,
                       .host = text(),
                       .secrets = {text(), text()},
                       .bytes_sent = *rc::gen::arbitrary<uint64_t>(),
                       .duration_ms = *rc::gen::arbitrary<int64_t>()};
    if (*rc::gen::arbitrary<bool>()) record.detail = json::object{{text(), 1}};
    if (*rc::gen::arbitrary<bool>()) record.model = text();
    std::string written;
    append_json_object(written, record, JsonFields::all);
    RC_ASSERT(written == encode(record));
  });
}

TEST(Channel, CarriesAnotherCallOnlyOnceTheLastHasBeenReadToItsEnd) {
  run_loop([]() -> Task<> {
    auto [ours, theirs] = make_socket_pair();
    Channel caller(std::move(ours));
    Channel callee(std::move(theirs));
    for (const bool keep_open : {true, true, false}) {
      co_await caller.send(wire::Call{wire::kVersion, "count", {}, keep_open});
      EXPECT_EQ((co_await callee.receive_call()).op, "count");
      callee.enqueue(1);
      co_await callee.end_call(2);
      EXPECT_EQ(co_await caller.receive<int>(), 1);
      EXPECT_FALSE(caller.take_offer());
      EXPECT_EQ(co_await caller.receive<int>(), 2);
      EXPECT_EQ(caller.take_offer(), keep_open);
    }
    EXPECT_FALSE(co_await callee.wait_for_next_call());
  }());
}

}  // namespace
}  // namespace airlock::test

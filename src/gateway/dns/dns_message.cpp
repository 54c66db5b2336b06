#include "gateway/dns/dns_message.h"

// Without this, ldns defines its own bool.
#define HAVE_STDBOOL_H 1
#include <ldns/ldns.h>

#include "base/error.h"

namespace airlock::gateway {
namespace {

using Packet = std::unique_ptr<ldns_pkt, decltype(&ldns_pkt_free)>;

constexpr size_t kMaxDatagramBytes = 512;

const ldns_rr* question_of(const ldns_pkt* packet) { return ldns_rr_list_rr(ldns_pkt_question(packet), 0); }

std::string take_text(char* text) {
  const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);
  return text != nullptr ? text : "";
}

// Null if the bytes are not one.
Packet parse_packet(std::string_view bytes) {
  ldns_pkt* packet = nullptr;
  const auto status =
      ldns_wire2pkt(&packet, reinterpret_cast<const uint8_t*>(std::to_address(bytes.begin())), bytes.size());
  return {status == LDNS_STATUS_OK ? packet : nullptr, ldns_pkt_free};
}

Packet empty_reply_to(const ldns_pkt* query) {
  Packet reply(ldns_pkt_new(), ldns_pkt_free);
  ldns_pkt_set_id(reply.get(), ldns_pkt_id(query));
  ldns_pkt_set_qr(reply.get(), true);
  ldns_pkt_set_rd(reply.get(), ldns_pkt_rd(query));
  ldns_pkt_set_ra(reply.get(), true);
  ldns_pkt_push_rr(reply.get(), LDNS_SECTION_QUESTION, ldns_rr_clone(question_of(query)));
  return reply;
}

std::string bytes_of(const Packet& packet) {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  if (ldns_pkt2wire(&bytes, packet.get(), &size) != LDNS_STATUS_OK)
    fail(Code::invalid_request, "cannot answer a DNS query");
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

std::optional<DnsQuery> DnsQuery::parse(std::string_view bytes) {
  DnsQuery query;
  query.packet_ = parse_packet(bytes);
  const ldns_pkt* packet = query.packet_.get();
  if (packet == nullptr) return std::nullopt;
  const bool standard = !ldns_pkt_qr(packet) && ldns_pkt_get_opcode(packet) == LDNS_PACKET_QUERY;
  if (!standard || ldns_rr_list_rr_count(ldns_pkt_question(packet)) != 1) return std::nullopt;
  return query;
}

std::string DnsQuery::name() const {
  std::string text = take_text(ldns_rdf2str(ldns_rr_owner(question_of(packet_.get()))));
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string DnsQuery::type() const {
  return take_text(ldns_rr_type2str(ldns_rr_get_type(question_of(packet_.get()))));
}

bool DnsQuery::wants_ipv4() const {
  const ldns_rr* question = question_of(packet_.get());
  return ldns_rr_get_type(question) == LDNS_RR_TYPE_A && ldns_rr_get_class(question) == LDNS_RR_CLASS_IN;
}

std::optional<uint16_t> DnsQuery::wanted_records() const {
  const ldns_rr* question = question_of(packet_.get());
  const ldns_rr_type type = ldns_rr_get_type(question);
  const bool is_served = type == LDNS_RR_TYPE_SRV || type == LDNS_RR_TYPE_TXT || type == LDNS_RR_TYPE_MX;
  return is_served && ldns_rr_get_class(question) == LDNS_RR_CLASS_IN ? std::optional<uint16_t>(type)
                                                                      : std::nullopt;
}

std::string DnsQuery::answer(std::span<const policy::Address> addresses, uint32_t ttl) const {
  const ldns_rr* question = question_of(packet_.get());
  const Packet reply = empty_reply_to(packet_.get());
  for (const auto& address : addresses) {
    if (!address.is_v4()) continue;
    ldns_rr* record = ldns_rr_new();
    ldns_rr_set_owner(record, ldns_rdf_clone(ldns_rr_owner(question)));
    ldns_rr_set_type(record, LDNS_RR_TYPE_A);
    ldns_rr_set_ttl(record, ttl);
    ldns_rr_push_rdf(record,
                     ldns_rdf_new_frm_data(LDNS_RDF_TYPE_A, address.bytes().size(), address.bytes().data()));
    ldns_pkt_push_rr(reply.get(), LDNS_SECTION_ANSWER, record);
  }
  return bytes_of(reply);
}

std::string DnsQuery::answer_from(std::string_view outside_reply, uint32_t ttl, bool for_datagram) const {
  const ldns_rr* question = question_of(packet_.get());
  const Packet outside = parse_packet(outside_reply);
  const Packet reply = empty_reply_to(packet_.get());
  for (size_t i = 0; outside && i < ldns_rr_list_rr_count(ldns_pkt_answer(outside.get())); ++i) {
    const ldns_rr* found = ldns_rr_list_rr(ldns_pkt_answer(outside.get()), i);
    if (ldns_rr_get_type(found) != ldns_rr_get_type(question)) continue;
    // It may have been found through an alias.
    ldns_rr* record = ldns_rr_clone(found);
    ldns_rdf_deep_free(ldns_rr_owner(record));
    ldns_rr_set_owner(record, ldns_rdf_clone(ldns_rr_owner(question)));
    ldns_rr_set_ttl(record, ttl);
    ldns_pkt_push_rr(reply.get(), LDNS_SECTION_ANSWER, record);
  }
  std::string bytes = bytes_of(reply);
  if (bytes.size() <= (for_datagram ? kMaxDatagramBytes : UINT16_MAX)) return bytes;
  const Packet truncated = empty_reply_to(packet_.get());
  ldns_pkt_set_tc(truncated.get(), true);
  return bytes_of(truncated);
}

}  // namespace airlock::gateway

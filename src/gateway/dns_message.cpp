#include "gateway/dns_message.h"

// Without this, ldns defines its own bool.
#define HAVE_STDBOOL_H 1
#include <ldns/ldns.h>

#include "base/error.h"

namespace airlock::gateway {
namespace {

const ldns_rr* question_of(const ldns_pkt* packet) { return ldns_rr_list_rr(ldns_pkt_question(packet), 0); }

std::string take_text(char* text) {
  const std::unique_ptr<char, decltype(&std::free)> owner(text, std::free);
  return text != nullptr ? text : "";
}

}  // namespace

std::optional<DnsQuery> DnsQuery::parse(std::string_view bytes) {
  ldns_pkt* packet = nullptr;
  if (ldns_wire2pkt(&packet, reinterpret_cast<const uint8_t*>(std::to_address(bytes.begin())),
                    bytes.size()) != LDNS_STATUS_OK) {
    return std::nullopt;
  }
  DnsQuery query;
  query.packet_.reset(packet, ldns_pkt_free);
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

std::string DnsQuery::answer(std::span<const policy::Address> addresses, uint32_t ttl) const {
  const ldns_rr* question = question_of(packet_.get());
  const std::unique_ptr<ldns_pkt, decltype(&ldns_pkt_free)> reply(ldns_pkt_new(), ldns_pkt_free);
  ldns_pkt_set_id(reply.get(), ldns_pkt_id(packet_.get()));
  ldns_pkt_set_qr(reply.get(), true);
  ldns_pkt_set_rd(reply.get(), ldns_pkt_rd(packet_.get()));
  ldns_pkt_set_ra(reply.get(), true);
  ldns_pkt_push_rr(reply.get(), LDNS_SECTION_QUESTION, ldns_rr_clone(question));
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

  uint8_t* bytes = nullptr;
  size_t size = 0;
  if (ldns_pkt2wire(&bytes, reply.get(), &size) != LDNS_STATUS_OK)
    fail(Code::invalid_request, "cannot answer a DNS query");
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace airlock::gateway

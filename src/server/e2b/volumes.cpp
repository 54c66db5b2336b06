// E2B's volumes are Airlock's own, at the default size.
#include "server/e2b/handlers.h"

namespace airlock::server::e2b {
namespace {

struct NewVolume {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(NewVolume, (), (name))

// The SDKs send the token to the routes of a volume's files, which are refused here whatever it is.
json::object view_of(const VolumeRecord& volume) {
  return {{"volumeID", volume.id}, {"name", volume.name}, {"token", "unused"}};
}

}  // namespace

Task<> create_volume(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<NewVolume>(exchange);
  const VolumeRecord volume = co_await adapter.service.volumes().create(exchange.caller, {body.name});
  exchange.call_record.detail = {{"volume", volume.id}, {"name", volume.name}};
  co_await exchange.reply(201, view_of(volume));
}

Task<> list_volumes(Adapter& adapter, Exchange& exchange) {
  json::array views;
  for (const auto& volume :
       (co_await adapter.service.volumes().list(exchange.caller.project, {.limit = INT32_MAX})).items)
    views.push_back(view_of(volume));
  co_await exchange.reply(200, views);
}

Task<> get_volume(Adapter& adapter, Exchange& exchange) {
  const std::string& id = exchange.path_parameters.at("volume");
  co_await exchange.reply(200, view_of(co_await adapter.service.volumes().find(exchange.caller.project, id)));
}

Task<> remove_volume(Adapter& adapter, Exchange& exchange) {
  co_await adapter.service.volumes().remove(exchange.caller, exchange.path_parameters.at("volume"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::e2b

// The routes of volumes, but for those of their files, which files.cpp has.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

api::Volume volume_view(const VolumeRecord& volume) {
  return {.id = volume.id,
          .name = volume.name,
          .labels = volume.labels,
          .created_at = {volume.created_at},
          .size_mib = volume.size_mib,
          .source = volume.source,
          .writer = volume.writer,
          .saved_at = volume.version.empty() ? std::nullopt : api::Time::of(volume.saved_at),
          .damage = volume.damage};
}

json::object audit_detail(const VolumeRecord& volume) {
  return {{"volume", volume.id}, {"name", volume.name}, {"source", to_json(volume.source)}};
}

}  // namespace

Task<VolumeRecord> find_volume(Context& context, Exchange& exchange) {
  auto volume =
      co_await context.service.volumes().find(exchange.caller.project, exchange.path_parameters.at("volume"));
  exchange.call_record.detail = audit_detail(volume);
  exchange.call_record.logs = {""};
  co_return volume;
}

Task<> create_volume(Context& context, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<api::CreateVolume>();
  const VolumeRecord volume = co_await context.service.volumes().create(exchange.caller, spec);
  exchange.call_record.detail = audit_detail(volume);
  co_await exchange.reply(201, to_json(volume_view(volume)));
}

Task<> list_volumes(Context& context, Exchange& exchange) {
  const auto page = co_await context.service.volumes().list(exchange.caller.project, page_request(exchange));
  co_await exchange.reply(200, page_view(page, volume_view));
}

Task<> get_volume(Context& context, Exchange& exchange) {
  co_await exchange.reply(200, to_json(volume_view(co_await find_volume(context, exchange))));
}

Task<> remove_volume(Context& context, Exchange& exchange) {
  const VolumeRecord volume = co_await find_volume(context, exchange);
  co_await context.service.volumes().remove(exchange.caller, volume.id);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1

// Joins each route of api/routes.h to its handler.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

template <class Declared>
Route route_to(Context& context, const Declared& declared, Handler* handler) {
  return {std::string(declared.method), std::string(declared.path), declared.role,
          std::bind_front(handler, std::ref(context)), Declared::parameter_names()};
}

}  // namespace

std::vector<Route> routes(Context& context) {
  using Kind = AuditKind;
  const auto route = [&](const auto& declared, Handler* handler) {
    return route_to(context, declared, handler);
  };
  // The other routes that change something have their work write the audit record.
  const auto audited = [&](const auto& declared, Handler* handler, Audited record) {
    Route result = route_to(context, declared, handler);
    result.handler = with_record(context.service.audit(), std::move(record), std::move(result.handler));
    return result;
  };
  return {
      route(api::kCreateSandbox, create_sandbox),
      route(api::kListSandboxes, list_sandboxes),
      route(api::kGetSandbox, get_sandbox),
      audited(api::kUpdateSandbox, update_sandbox, {Kind::sandbox, "update"}),
      route(api::kRemoveSandbox, remove_sandbox),
      route(api::kRemoveSandboxes, remove_sandboxes),
      route(api::kRenewLease, renew_lease),
      audited(api::kPauseSandbox, pause_sandbox, {Kind::sandbox, "pause"}),
      audited(api::kSuspendSandbox, suspend_sandbox, {Kind::sandbox, "suspend"}),
      audited(api::kResumeSandbox, resume_sandbox, {Kind::sandbox, "resume"}),
      audited(api::kForkSandbox, fork_sandbox, {Kind::sandbox, "fork"}),
      audited(api::kRollBackSandbox, roll_back_sandbox, {Kind::sandbox, "rollback"}),
      audited(api::kCreateSnapshot, create_snapshot, {Kind::snapshot, "create"}),
      route(api::kExec, exec),
      route(api::kListCommands, list_commands),
      route(api::kGetCommand, get_command),
      audited(api::kReadOutput, read_output, {Kind::command, "read_output", kFoldsRepeats}),
      route(api::kAcknowledgeOutput, acknowledge_output),
      audited(api::kWriteStdin, write_stdin, {Kind::command, "write_stdin", kFoldsRepeats}),
      audited(api::kCloseOutput, close_output, {Kind::command, "close_output"}),
      audited(api::kSignalCommand, signal_command, {Kind::command, "signal"}),
      audited(api::kResizeCommand, resize_command, {Kind::command, "resize", kFoldsRepeats}),
      route(api::kStatPath, stat_path),
      audited(api::kListFolder, list_folder, {Kind::file, "list"}),
      audited(api::kReadFile, read_file, {Kind::file, "read"}),
      audited(api::kWriteFile, write_file, {Kind::file, "write"}),
      audited(api::kReadArchive, read_archive, {Kind::file, "read_archive"}),
      audited(api::kWriteArchive, write_archive, {Kind::file, "write_archive"}),
      audited(api::kListChanges, list_changes, {Kind::file, "diff", kFoldsRepeats}),
      audited(api::kOpenPort, open_port, {Kind::port, "open"}),
      audited(api::kClosePort, close_port, {Kind::port, "close"}),
      audited(api::kTunnel, tunnel, {Kind::port, "connect", kFoldsRepeats}),
      route(api::kGetStats, get_stats),
      route(api::kReadAudit, read_audit),
      route(api::kGetPolicy, get_policy),
      route(api::kSetPolicy, set_policy),
      route(api::kAddToPolicy, add_to_policy),
      route(api::kExplainPolicy, explain_policy),
      route(api::kSuggestPolicy, suggest_policy),
      route(api::kParsePolicy, parse_policy),
      route(api::kListPolicies, list_saved_policies),
      route(api::kSavePolicy, save_saved_policy),
      route(api::kGetSavedPolicy, get_saved_policy),
      route(api::kRemovePolicy, remove_saved_policy),
      route(api::kListApprovals, list_approvals),
      // These two check for the right to approve, which a key of any role can have.
      route(api::kApproveRequest, approve_request),
      route(api::kDenyRequest, deny_request),
      route(api::kReadProjectAudit, read_project_audit),
      route(api::kReadEvents, read_events),
      route(api::kListStats, list_stats),
      route(api::kListUsage, list_usage),
      audited(api::kCreateWebhook, create_webhook, {Kind::webhook, "create"}),
      route(api::kListWebhooks, list_webhooks),
      audited(api::kRemoveWebhook, remove_webhook, {Kind::webhook, "remove"}),
      route(api::kGetCeiling, get_ceiling),
      route(api::kSetCeiling, set_ceiling),
      route(api::kRemoveCeiling, remove_ceiling),
      route(api::kListSnapshots, list_snapshots),
      audited(api::kImportSnapshot, import_snapshot, {Kind::snapshot, "import"}),
      route(api::kGetSnapshot, get_snapshot),
      audited(api::kRemoveSnapshot, remove_snapshot, {Kind::snapshot, "remove"}),
      audited(api::kExportSnapshot, export_snapshot, {Kind::snapshot, "export"}),
      route(api::kListTemplates, list_templates),
      route(api::kImportTemplate, import_template),
      route(api::kBuildTemplate, build_template),
      route(api::kGetTemplate, get_template),
      route(api::kRemoveTemplate, remove_template),
      route(api::kListBuilds, list_builds),
      audited(api::kGetBuild, get_build, {Kind::template_, "read_log"}),
      audited(api::kCreateVolume, create_volume, {Kind::volume, "create"}),
      route(api::kListVolumes, list_volumes),
      route(api::kGetVolume, get_volume),
      audited(api::kRemoveVolume, remove_volume, {Kind::volume, "remove"}),
      route(api::kStatVolumePath, stat_path),
      audited(api::kReadVolumeFile, read_file, {Kind::volume, "read"}),
      audited(api::kWriteVolumeFile, write_file, {Kind::volume, "write"}),
      audited(api::kReadVolumeArchive, read_archive, {Kind::volume, "read_archive"}),
      audited(api::kWriteVolumeArchive, write_archive, {Kind::volume, "write_archive"}),
      route(api::kDescribeStorage, describe_storage),
      audited(api::kPruneStorage, prune_storage, {Kind::host, "prune"}),
      audited(api::kBackUp, back_up, {Kind::host, "backup"}),
      route(api::kListSecrets, list_secrets),
      route(api::kSetSecret, set_secret),
      route(api::kRemoveSecret, remove_secret),
      route(api::kCreateProject, create_project),
      route(api::kListProjects, list_projects),
      route(api::kGetProject, get_project),
      route(api::kUpdateProject, update_project),
      audited(api::kRemoveProject, remove_project, {Kind::project, "remove"}),
      route(api::kCreateKey, create_key),
      route(api::kListKeys, list_keys),
      route(api::kRemoveKey, remove_key),
      route(api::kDescribeSignIn, describe_sign_in),
      route(api::kCreateSignInLink, create_sign_in_link),
      route(api::kBeginOpenIdSignIn, begin_openid_sign_in),
      route(api::kSignIn, sign_in),
      route(api::kGetSession, get_session),
      route(api::kSignOut, sign_out),
      route(api::kListSessions, list_sessions),
      route(api::kRemoveSession, remove_session),
      route(api::kListHosts, list_hosts),
      route(api::kDrainHost, drain_host),
      route(api::kUndrainHost, undrain_host),
      route(api::kDescribeDaemon, describe_daemon),
      audited(api::kStopDaemon, stop_daemon, {Kind::host, "stop"}),
      route(api::kDescribeApi, describe_api),
      route(api::kGetMetrics, get_metrics),
      route(api::kCheckHealth, check_health),
      route(api::kCheckReadiness, check_readiness),
  };
}

std::vector<Route> monitoring_routes(Context& context) {
  Route all_metrics = route_to(context, api::kGetMetrics, get_all_metrics);
  all_metrics.needs = kNoKey;
  return {all_metrics, route_to(context, api::kCheckHealth, check_health),
          route_to(context, api::kCheckReadiness, check_readiness)};
}

}  // namespace airlock::server::v1

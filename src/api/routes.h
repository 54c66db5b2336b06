// Every route of the REST API, as Route<query, body, replies...>. The server and the client both use these.
//
// In openapi.json, a comment's first sentence is the summary, and "201:" begins the description of a reply.
#pragma once

#include "api/cluster.h"
#include "api/commands.h"
#include "api/egress.h"
#include "api/files.h"
#include "api/host.h"
#include "api/images.h"
#include "api/records.h"
#include "api/route.h"
#include "api/sandboxes.h"
#include "api/sessions.h"
#include "api/webhooks.h"

namespace airlock::api {

// Create a sandbox. 201: The sandbox is ready to run a command. {"takes_idempotency_key": true}
inline constexpr Route<RoomQuery, CreateSandbox, Reply<201, Sandbox>> kCreateSandbox{"POST", "/v1/sandboxes",
                                                                                     Role::use};
// List sandboxes, by default oldest first.
inline constexpr Route<SandboxQuery, None, Pages<ListedSandbox>> kListSandboxes{"GET", "/v1/sandboxes",
                                                                                Role::read};
// Remove every sandbox that has these labels. 200: All of them are removed. 207: Some could not be removed.
inline constexpr Route<RemovalQuery, None, Reply<200, RemovedSandboxes>, Reply<207, RemovedSandboxes>>
    kRemoveSandboxes{"DELETE", "/v1/sandboxes", Role::use};
// Describe a sandbox.
inline constexpr Route<None, None, Reply<200, SandboxDetail>> kGetSandbox{"GET", "/v1/sandboxes/{id}",
                                                                          Role::read};
// Change a sandbox's name, labels, lifetime or lease.
inline constexpr Route<None, UpdateSandbox, Reply<200, Sandbox>> kUpdateSandbox{"PATCH", "/v1/sandboxes/{id}",
                                                                                Role::use};
// Remove a sandbox, with its processes and files. Its volumes are saved first.
inline constexpr Route<None, None, Reply<204>> kRemoveSandbox{"DELETE", "/v1/sandboxes/{id}", Role::use};
// Renew a sandbox's lease, or hold it. 200: The lease is held. A line comes every 15 seconds, until the
// sandbox is kept or removed.
inline constexpr Route<LeaseQuery, None, Reply<204>, Lines<LeaseEvent>> kRenewLease{
    "POST", "/v1/sandboxes/{id}/lease", Role::use};
// Stop a sandbox's CPU, and keep its memory.
inline constexpr Route<None, None, Reply<200, Sandbox>> kPauseSandbox{"POST", "/v1/sandboxes/{id}/pause",
                                                                      Role::use};
// Write a sandbox to the disk, and free its memory.
inline constexpr Route<None, None, Reply<200, Sandbox>> kSuspendSandbox{"POST", "/v1/sandboxes/{id}/suspend",
                                                                        Role::use};
// Undo a pause or a suspend.
inline constexpr Route<RoomQuery, ResumeSandbox, Reply<200, Sandbox>> kResumeSandbox{
    "POST", "/v1/sandboxes/{id}/resume", Role::use};
// Make running copies of a sandbox. 201: Every child is running. 207: Some children have an error instead.
inline constexpr Route<RoomQuery, ForkSandbox, Reply<201, ForkResults>, Reply<207, ForkResults>> kForkSandbox{
    "POST", "/v1/sandboxes/{id}/fork", Role::use};
// Return a sandbox to a snapshot. Its volumes stay as they are.
inline constexpr Route<None, RollBackSandbox, Reply<200, Sandbox>> kRollBackSandbox{
    "POST", "/v1/sandboxes/{id}/rollback", Role::use};
// Measure a sandbox, without waking it.
inline constexpr Route<None, None, Reply<200, Stats>> kGetStats{"GET", "/v1/sandboxes/{id}/stats",
                                                                Role::read};
// Measure every sandbox.
inline constexpr Route<None, None, Pages<Stats>> kListStats{"GET", "/v1/stats", Role::read};
// List what each sandbox has used, also after its removal. The record of a running sandbox is up to a minute
// behind.
inline constexpr Route<UsageQuery, None, Pages<UsageRecord>> kListUsage{"GET", "/v1/usage", Role::read};

// Have events and waiting requests sent to a URL, signed as Standard Webhooks prescribes.
inline constexpr Route<None, CreateWebhook, Reply<201, NewWebhook>> kCreateWebhook{"POST", "/v1/webhooks",
                                                                                   Role::admin};
// List webhooks, with the state of their deliveries.
inline constexpr Route<None, None, Pages<Webhook>> kListWebhooks{"GET", "/v1/webhooks", Role::admin};
// Remove a webhook, and the messages that wait for it.
inline constexpr Route<None, None, Reply<204>> kRemoveWebhook{"DELETE", "/v1/webhooks/{webhook}",
                                                              Role::admin};

// Run a command. 200: The result, or the events of the mode `stream`. 202: The command has started, in the
// mode `detach`. {"takes_idempotency_key": true}
inline constexpr Route<None, Exec, Reply<200, ExecResult>, Lines<OutputEvent>, Reply<202, Command>> kExec{
    "POST", "/v1/sandboxes/{id}/exec", Role::use};
// List running commands, and the last 256 that ended.
inline constexpr Route<CommandQuery, None, Pages<Command>> kListCommands{"GET", "/v1/sandboxes/{id}/commands",
                                                                         Role::use};
// Describe a command.
inline constexpr Route<None, None, Reply<200, Command>> kGetCommand{
    "GET", "/v1/sandboxes/{id}/commands/{command}", Role::use};
// Read a command's output from an offset.
inline constexpr Route<OutputQuery, None, Lines<OutputEvent>> kReadOutput{
    "GET", "/v1/sandboxes/{id}/commands/{command}/output", Role::use};
// Say how much output a named reader has taken.
inline constexpr Route<None, AcknowledgeOutput, Reply<204>> kAcknowledgeOutput{
    "POST", "/v1/sandboxes/{id}/commands/{command}/acknowledge", Role::use};
// Write to a command's standard input, as the body arrives.
inline constexpr Route<StdinQuery, Bytes, Reply<204>> kWriteStdin{
    "POST", "/v1/sandboxes/{id}/commands/{command}/stdin", Role::use};
// Close an output stream, so that the command's next write to it fails.
inline constexpr Route<None, CloseOutput, Reply<204>> kCloseOutput{
    "POST", "/v1/sandboxes/{id}/commands/{command}/close", Role::use};
// Send a signal to a command.
inline constexpr Route<None, SignalCommand, Reply<204>> kSignalCommand{
    "POST", "/v1/sandboxes/{id}/commands/{command}/signal", Role::use};
// Resize a command's terminal.
inline constexpr Route<None, TerminalSize, Reply<204>> kResizeCommand{
    "POST", "/v1/sandboxes/{id}/commands/{command}/resize", Role::use};

// Describe a file or folder.
inline constexpr Route<PathQuery, None, Reply<200, FileInfo>> kStatPath{"GET", "/v1/sandboxes/{id}/stat",
                                                                        Role::use};
// List a folder, in one page.
inline constexpr Route<FolderQuery, None, Reply<200, List<FolderEntry>>> kListFolder{
    "GET", "/v1/sandboxes/{id}/folder", Role::use};
// Read a file.
inline constexpr Route<PathQuery, None, Reply<200, Bytes>> kReadFile{"GET", "/v1/sandboxes/{id}/file",
                                                                     Role::use};
// Write a file. Its folders are made, and it is written whole or not at all.
inline constexpr Route<WriteFileQuery, Bytes, Reply<204>> kWriteFile{"PUT", "/v1/sandboxes/{id}/file",
                                                                     Role::use};
// Read a file or folder as a tar archive. The guest makes the archive, so unpack it with care.
inline constexpr Route<PathQuery, None, Reply<200, Tar>> kReadArchive{"GET", "/v1/sandboxes/{id}/archive",
                                                                      Role::use};
// Unpack an uncompressed tar archive into a folder. The folder is made if need be.
inline constexpr Route<WriteArchiveQuery, Either<Tar, Bytes>, Reply<204>> kWriteArchive{
    "PUT", "/v1/sandboxes/{id}/archive", Role::use};
// List how a sandbox's files differ from its image.
inline constexpr Route<None, None, Pages<FileChange>> kListChanges{"GET", "/v1/sandboxes/{id}/diff",
                                                                   Role::use};

// Open a preview URL, or get a new token for one.
inline constexpr Route<None, OpenPort, Reply<200, OpenedPort>> kOpenPort{
    "PUT", "/v1/sandboxes/{id}/ports/{port}", Role::use};
// Close a preview URL, and void its tokens.
inline constexpr Route<None, None, Reply<204>> kClosePort{"DELETE", "/v1/sandboxes/{id}/ports/{port}",
                                                          Role::use};
// Connect to a server in the guest. The request needs the headers `Connection: Upgrade` and `Upgrade: tcp`.
// 101: The connection now carries plain TCP.
inline constexpr Route<None, None, Reply<101>> kTunnel{"GET", "/v1/sandboxes/{id}/ports/{port}/tunnel",
                                                       Role::use};

// Read a sandbox's policy.
inline constexpr Route<PolicyQuery, None, Reply<200, policy::Spec>, Reply<200, Toml>> kGetPolicy{
    "GET", "/v1/sandboxes/{id}/policy", Role::read};
// Replace a sandbox's policy. 200: Nothing that the new policy forbids is still moving.
inline constexpr Route<None, policy::Spec, Reply<200, policy::Spec>> kSetPolicy{
    "PUT", "/v1/sandboxes/{id}/policy", Role::use};
// Add to a sandbox's policy. 200: Nothing that the new policy forbids is still moving.
inline constexpr Route<None, policy::Spec, Reply<200, policy::Spec>> kAddToPolicy{
    "PATCH", "/v1/sandboxes/{id}/policy", Role::use};
// Say what would become of a request, without sending it.
inline constexpr Route<None, ExplainPolicy, Reply<200, Explanation>> kExplainPolicy{
    "POST", "/v1/sandboxes/{id}/policy/explain", Role::read};
// Make a tight policy from a sandbox's traffic.
inline constexpr Route<None, None, Reply<200, SuggestedPolicy>> kSuggestPolicy{
    "GET", "/v1/sandboxes/{id}/policy/suggestion", Role::read};
// Read a policy file, and store nothing.
inline constexpr Route<PolicyFileQuery, Either<Toml, policy::Spec>, Reply<200, policy::Spec>> kParsePolicy{
    "POST", "/v1/policy-files", Role::read};
// List saved policies.
inline constexpr Route<None, None, Pages<SavedPolicy>> kListPolicies{"GET", "/v1/policies", Role::read};
// Store a policy under a name.
inline constexpr Route<None, policy::Spec, Reply<200, SavedPolicy>> kSavePolicy{"PUT", "/v1/policies/{name}",
                                                                                Role::use};
// Read a saved policy.
inline constexpr Route<PolicyQuery, None, Reply<200, policy::Spec>, Reply<200, Toml>> kGetSavedPolicy{
    "GET", "/v1/policies/{name}", Role::read};
// Remove a saved policy. Sandboxes keep their copies of it.
inline constexpr Route<None, None, Reply<204>> kRemovePolicy{"DELETE", "/v1/policies/{name}", Role::use};
// Read the project's ceiling.
inline constexpr Route<PolicyQuery, None, Reply<200, policy::Spec>, Reply<200, Toml>> kGetCeiling{
    "GET", "/v1/ceiling", Role::read};
// Replace the project's ceiling, for running sandboxes too. A ceiling can have only `allow`, `ask`, `deny`,
// `any_public_host` and `allow_provider_tools`.
inline constexpr Route<None, policy::Spec, Reply<200, policy::Spec>> kSetCeiling{"PUT", "/v1/ceiling",
                                                                                 Role::admin};
// Remove the project's ceiling.
inline constexpr Route<None, None, Reply<204>> kRemoveCeiling{"DELETE", "/v1/ceiling", Role::admin};

// List secrets, without their values.
inline constexpr Route<None, None, Pages<Secret>> kListSecrets{"GET", "/v1/secrets", Role::read};
// Store or replace a secret, for running sandboxes too.
inline constexpr Route<None, SetSecret, Reply<200, Secret>> kSetSecret{"PUT", "/v1/secrets/{name}",
                                                                       Role::admin};
// Remove a secret, from running sandboxes too.
inline constexpr Route<None, None, Reply<204>> kRemoveSecret{"DELETE", "/v1/secrets/{name}", Role::admin};
// List the requests that wait for an approval.
inline constexpr Route<ApprovalQuery, None, Pages<Approval>, Lines<ApprovalEvent>> kListApprovals{
    "GET", "/v1/approvals", Role::read};
// Let a waiting request out. A key of a lower role may do this too, if it has `can_approve`. {"x-role":
// "admin"}
inline constexpr Route<None, ApproveRequest, Reply<204>> kApproveRequest{
    "POST", "/v1/approvals/{request}/approve", Role::read};
// Refuse a waiting request. A key of a lower role may do this too, if it has `can_approve`. {"x-role":
// "admin"}
inline constexpr Route<None, DenyRequest, Reply<204>> kDenyRequest{"POST", "/v1/approvals/{request}/deny",
                                                                   Role::read};

// Read a sandbox's audit log, also once the sandbox has been removed. A stream ends with the sandbox.
inline constexpr Route<AuditQuery, None, Pages<FoundAuditRecord>, Lines<FoundAuditRecord>> kReadAudit{
    "GET", "/v1/sandboxes/{id}/audit", Role::read};
// Read the project's own audit log, or search all its logs. With `all`, `since`, `denied` or `label` it reads
// the logs of the project and of all its sandboxes, removed ones too, one log after another. A page may then
// be empty and still have a `next`.
inline constexpr Route<AuditSearchQuery, None, Pages<FoundAuditRecord>, Lines<FoundAuditRecord>>
    kReadProjectAudit{"GET", "/v1/audit", Role::read};
// Read what has lately become of sandboxes, snapshots, templates and volumes. A stream with no `after` begins
// now, and one with `after=0` begins at the oldest event that is kept.
inline constexpr Route<EventQuery, None, Pages<Event>, Lines<Event>> kReadEvents{"GET", "/v1/events",
                                                                                 Role::read};

// Take a snapshot of a sandbox, which goes on running. 201: The snapshot is on the disk.
inline constexpr Route<None, CreateSnapshot, Reply<201, Snapshot>> kCreateSnapshot{
    "POST", "/v1/sandboxes/{id}/snapshots", Role::use};
// List snapshots, oldest first.
inline constexpr Route<SnapshotQuery, None, Pages<Snapshot>> kListSnapshots{"GET", "/v1/snapshots",
                                                                            Role::read};
// Import a snapshot that was exported. 201: The snapshot is on the disk.
inline constexpr Route<ImportSnapshotQuery, Bytes, Reply<201, Snapshot>> kImportSnapshot{
    "POST", "/v1/snapshots", Role::use};
// Describe a snapshot.
inline constexpr Route<None, None, Reply<200, Snapshot>> kGetSnapshot{"GET", "/v1/snapshots/{snapshot}",
                                                                      Role::read};
// Remove a snapshot. Sandboxes that were made from it go on.
inline constexpr Route<None, None, Reply<204>> kRemoveSnapshot{"DELETE", "/v1/snapshots/{snapshot}",
                                                               Role::use};
// Download a snapshot as one file.
inline constexpr Route<None, None, Reply<200, Bytes>> kExportSnapshot{
    "GET", "/v1/snapshots/{snapshot}/export", Role::use};

// List templates.
inline constexpr Route<None, None, Pages<Template>> kListTemplates{"GET", "/v1/templates", Role::read};
// Make a template of a container image. Closing the connection cancels the import. 200: The events of the
// mode `stream`.
inline constexpr Route<None, ImportTemplate, Reply<201, Template>, Lines<TemplateEvent>> kImportTemplate{
    "POST", "/v1/templates/import", Role::use};
// Make a template from a Dockerfile. To give it files for COPY, send the JSON on one line, a line feed, and
// then a tar archive, as `application/octet-stream`. Closing the connection cancels the build. 200: The
// events of the mode `stream`.
inline constexpr Route<None, Either<BuildTemplate, Bytes>, Reply<201, Template>, Lines<TemplateEvent>>
    kBuildTemplate{"POST", "/v1/templates/build", Role::use};
// Describe a template.
inline constexpr Route<None, None, Reply<200, Template>> kGetTemplate{"GET", "/v1/templates/{template}",
                                                                      Role::read};
// Remove a template. Its sandboxes and snapshots stay.
inline constexpr Route<None, None, Reply<204>> kRemoveTemplate{"DELETE", "/v1/templates/{template}",
                                                               Role::use};
// List the project's latest 50 builds and imports, oldest first.
inline constexpr Route<None, None, Pages<Build>> kListBuilds{"GET", "/v1/builds", Role::read};
// Describe a build or an import, with its log.
inline constexpr Route<None, None, Reply<200, BuildDetail>> kGetBuild{"GET", "/v1/builds/{build}", Role::use};

// Make a volume, which is empty or a clone of another.
inline constexpr Route<None, CreateVolume, Reply<201, Volume>> kCreateVolume{"POST", "/v1/volumes",
                                                                             Role::use};
// List volumes, oldest first.
inline constexpr Route<None, None, Pages<Volume>> kListVolumes{"GET", "/v1/volumes", Role::read};
// Describe a volume.
inline constexpr Route<None, None, Reply<200, Volume>> kGetVolume{"GET", "/v1/volumes/{volume}", Role::read};
// Remove a volume that has no writer. Its readers keep what they have.
inline constexpr Route<None, None, Reply<204>> kRemoveVolume{"DELETE", "/v1/volumes/{volume}", Role::use};
// Describe a file or folder of a volume. This and the next four calls each use a sandbox of their own, which
// counts against the quota while the call lasts.
inline constexpr Route<PathQuery, None, Reply<200, FileInfo>> kStatVolumePath{
    "GET", "/v1/volumes/{volume}/stat", Role::use};
// Read a file of a volume.
inline constexpr Route<PathQuery, None, Reply<200, Bytes>> kReadVolumeFile{"GET", "/v1/volumes/{volume}/file",
                                                                           Role::use};
// Write a file into a volume that has no writer.
inline constexpr Route<WriteFileQuery, Bytes, Reply<204>> kWriteVolumeFile{"PUT", "/v1/volumes/{volume}/file",
                                                                           Role::use};
// Read a file or folder of a volume as a tar archive. A guest makes the archive, so unpack it with care.
inline constexpr Route<PathQuery, None, Reply<200, Tar>> kReadVolumeArchive{
    "GET", "/v1/volumes/{volume}/archive", Role::use};
// Unpack an uncompressed tar archive into a folder of a volume that has no writer.
inline constexpr Route<WriteArchiveQuery, Either<Tar, Bytes>, Reply<204>> kWriteVolumeArchive{
    "PUT", "/v1/volumes/{volume}/archive", Role::use};

// Make a project.
inline constexpr Route<None, CreateProject, Reply<201, Project>> kCreateProject{"POST", "/v1/projects",
                                                                                Role::operator_};
// List projects. A key sees only its own.
inline constexpr Route<None, None, Pages<Project>> kListProjects{"GET", "/v1/projects", Role::read};
// Describe a project.
inline constexpr Route<None, None, Reply<200, Project>> kGetProject{"GET", "/v1/projects/{project}",
                                                                    Role::read};
// Change a project's quota.
inline constexpr Route<None, UpdateProject, Reply<200, Project>> kUpdateProject{
    "PATCH", "/v1/projects/{project}", Role::operator_};
// Remove a project that has nothing left.
inline constexpr Route<None, None, Reply<204>> kRemoveProject{"DELETE", "/v1/projects/{project}",
                                                              Role::operator_};
// Make an API key. 201: The key is shown only this once.
inline constexpr Route<None, CreateKey, Reply<201, NewKey>> kCreateKey{"POST", "/v1/keys", Role::operator_};
// List the API keys of all projects, or of the one that is chosen.
inline constexpr Route<None, None, Pages<Key>> kListKeys{"GET", "/v1/keys", Role::operator_};
// Revoke an API key by its id or name, and cut its connections.
inline constexpr Route<None, None, Reply<204>> kRemoveKey{"DELETE", "/v1/keys/{key}", Role::operator_};

// Learn how a browser can sign in to the console.
inline constexpr Route<None, None, Reply<200, SignInOptions>> kDescribeSignIn{"GET", "/v1/sign-in",
                                                                              std::nullopt};
// Make a link that signs a browser in to the console, once and within ten minutes. A session cannot call
// this.
inline constexpr Route<None, None, Reply<201, SignInLink>> kCreateSignInLink{"POST", "/v1/sign-in/links",
                                                                             Role::read};
// Begin to sign in through the OpenID provider.
inline constexpr Route<None, None, Reply<200, OpenIdAttempt>> kBeginOpenIdSignIn{"POST", "/v1/sign-in/openid",
                                                                                 std::nullopt};
// Sign a browser in. 201: The reply also sets the session's cookie.
inline constexpr Route<None, SignIn, Reply<201, NewSession>> kSignIn{"POST", "/v1/session", std::nullopt};
// Describe the caller's own session.
inline constexpr Route<None, None, Reply<200, Session>> kGetSession{"GET", "/v1/session", Role::read};
// End the caller's own session.
inline constexpr Route<None, None, Reply<204>> kSignOut{"DELETE", "/v1/session", Role::read};
// List the console's sessions, oldest first.
inline constexpr Route<None, None, Pages<Session>> kListSessions{"GET", "/v1/sessions", Role::operator_};
// End a session, and cut its connections.
inline constexpr Route<None, None, Reply<204>> kRemoveSession{"DELETE", "/v1/sessions/{session}",
                                                              Role::operator_};

// List the hosts of the cluster, in the order in which they joined.
inline constexpr Route<None, None, Reply<200, List<Host>>> kListHosts{"GET", "/v1/hosts", Role::operator_};
// Move a host's sandboxes to the other hosts, and give it no new ones. The host is named by its id or its
// name. 200: All that can be moved has been.
inline constexpr Route<None, None, Reply<200, Drained>> kDrainHost{"POST", "/v1/hosts/{host}/drain",
                                                                   Role::operator_};
// Let a drained host take sandboxes again.
inline constexpr Route<None, None, Reply<204>> kUndrainHost{"POST", "/v1/hosts/{host}/undrain",
                                                            Role::operator_};

// Show what takes up room.
inline constexpr Route<None, None, Reply<200, Storage>> kDescribeStorage{"GET", "/v1/storage",
                                                                         Role::operator_};
// Free what nothing uses.
inline constexpr Route<None, PruneStorage, Reply<200, Pruned>> kPruneStorage{"POST", "/v1/storage/prune",
                                                                             Role::operator_};
// Download the whole state folder, while sandboxes run. If some guests do not answer, the backup has only
// their disks. The header `Airlock-Without-Memory` then counts them, and `Airlock-Without-Memory-Ids` names
// the first 100.
inline constexpr Route<None, None, Reply<200, Tar>> kBackUp{"POST", "/v1/storage/backup", Role::operator_};
// Describe the daemon.
inline constexpr Route<None, None, Reply<200, Daemon>> kDescribeDaemon{"GET", "/v1/daemon", Role::read};
// End the daemon. Its sandboxes go on. 204: The daemon is stopping, and closes this connection when it has
// stopped.
inline constexpr Route<None, StopDaemon, Reply<204>> kStopDaemon{"POST", "/v1/daemon/stop", Role::operator_};
// Read this document.
inline constexpr Route<None, None, Reply<200, json::object>> kDescribeApi{"GET", "/openapi.json", Role::read};
// Read the figures for Prometheus. A key sees only its project's.
inline constexpr Route<None, None, Reply<200, Text>> kGetMetrics{"GET", "/metrics", Role::read};
// Learn whether the daemon answers.
inline constexpr Route<None, None, Reply<200, Health>> kCheckHealth{"GET", "/healthz", std::nullopt};
// Learn whether the daemon is set up and has room on its disk.
inline constexpr Route<None, None, Reply<200, Health>> kCheckReadiness{"GET", "/readyz", std::nullopt};

}  // namespace airlock::api

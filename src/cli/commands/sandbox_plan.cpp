#include "cli/commands/sandbox_plan.h"

#include <algorithm>

#include "admin/settings.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/random.h"
#include "cli/commands/overrides.h"
#include "cli/commands/templates.h"
#include "cli/session/attach.h"
#include "cli/session/connect.h"
#include "cli/session/reconnect.h"
#include "cli/session/variables.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// Returns true only once for each daemon. It leaves a mark in the state folder, or for a remote daemon in the
// user's cache.
bool is_first_notice_of_emulation(const client::Client& client) {
  const Path cache =
      environment_variable("XDG_CACHE_HOME").value_or(environment_variable("HOME").value_or("") + "/.cache");
  const Path mark = client.is_local() ? admin::find_home() / "emulation-announced"
                                      : cache / "airlock/emulation-announced" / percent_encode(client.url());
  std::error_code unwritable;
  fs::create_directories(mark.parent_path(), unwritable);
  return Fd(::open(mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) || errno != EEXIST;
}

api::MountVolume parse_volume_option(const std::string& text) {
  const auto parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 3 || parts[0].empty() ||
      (parts.size() == 3 && !is_one_of(parts[2], {"ro", "rw"})))
    fail(Code::invalid_request, "--volume takes NAME:PATH or NAME:PATH:ro, not {}", quote(text));
  if (contains(parts[0], "/") || parts[0].starts_with('.'))
    fail(Code::invalid_request,
         "--volume takes a volume's name, and a sandbox never mounts a folder of the host: use --copy, or "
         "airlock volume "
         "create NAME --from {}",
         quote(parts[0]));
  return {std::string(parts[0]), std::string(parts[1]), parts.size() == 3 && parts[2] == "ro"};
}

}  // namespace

SandboxPlan::SandboxPlan(const CreateOptions& options) : options_(options), body_{overrides_of(options.own)} {
  body_.template_ = options.template_name;
  if (!options.user.empty()) body_.user = options.user;
  body_.cold = options.cold;
  if (options.repo) body_.workdir = kRepositoryFolder;
  set_size(body_, options.size);
  std::ranges::transform(options.copies, std::back_inserter(placements_), Placement::parse);
  std::ranges::transform(options.volumes, std::back_inserter(body_.volumes), parse_volume_option);
  if (options.repo) repository_.emplace(*options.repo);
}

std::unique_ptr<Lease> SandboxPlan::make(std::string owner, bool announce) const {
  const client::Client client = connect();
  api::CreateSandbox body = body_;
  body.lease_ms = lease_ms_for(client);
  if (options_.image)
    body.template_ = retrying(client, [&] { return provide_image(client, *options_.image); });
  const client::Client keyed =
      client.with_header(api::kIdempotencyHeader, options_.idempotency_key.value_or(random_id("cli-")));
  auto lease = std::make_unique<Lease>(
      client,
      retrying(client,
               [&] { return keyed.call(api::kCreateSandbox().with(room_query_of(options_.own)), body); }),
      options_.idempotency_key.has_value());

  // An earlier try with this key has done all the rest.
  if (lease->is_kept()) return lease;

  const api::Sandbox& made = lease->sandbox();
  if (made.isolation == api::Isolation::jail && made.fallback_reason && announce &&
      is_first_notice_of_emulation(client))
    print_notice(
        "KVM does not work here, so the CPU is emulated; airlock doctor says more. This is said only once");
  warn_if_damaged(made.id, made.damage);
  // Every command would fail if the template had no such account.
  if (body_.user) retrying(client, [&] { client.call(api::kStatPath(made.id).with({"/", made.user})); });
  if (owner.empty()) owner = made.user;
  if (repository_) repository_->push_into(client, lease->id(), owner);
  for (const auto& placement : placements_)
    retrying(client, [&] { placement.apply(client, lease->id(), owner); });
  if (repository_ && !placements_.empty()) repository_->note_copies(client, lease->id());
  return lease;
}

}  // namespace airlock::cli

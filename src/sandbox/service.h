// The lifecycle of sandboxes. The changes of one sandbox run in order, and hold up no other. A change that
// has begun is not cancelled, and its state is in the catalog before its files or processes exist, so a crash
// leaves nothing that the next daemon cannot finish.
#pragma once

#include "sandbox/boot_snapshots.h"
#include "sandbox/capacity.h"
#include "sandbox/sandbox.h"
#include "sandbox/secrets.h"

namespace airlock::sandbox {

struct CreateSpec {
  std::string template_name = "base";
  std::optional<std::string> name;
  StringMap labels;
  StringMap env;
  vm::Size size = kDefaultSize;
  policy::Rules allow;
  std::vector<BindingSpec> secrets;
  bool cold = false;
  bool remove_on_disconnect = false;
};

class Service {
 public:
  Service(Host& host, Executor executor);

  // Finds the sandboxes that an earlier daemon left running, and clears away what it left half done.
  Task<> recover();
  // Lets go of all sandboxes, which run on.
  Task<> shut_down();

  // Runs the trial boots that it needs, the first time. Throws if `airlock setup` has not been run.
  Task<EngineChoice> choose_engine();

  // Returns once a command can run. If it throws, nothing is left.
  Task<std::shared_ptr<Sandbox>> create(std::string project, CreateSpec spec);
  Task<std::shared_ptr<Sandbox>> find(std::string project, std::string id_or_name);
  Task<store::Page<store::SandboxRecord>> list(std::string project, store::SandboxFilter filter,
                                               store::PageRequest page);
  // Clears remove_on_disconnect.
  Task<> keep(std::shared_ptr<Sandbox> sandbox);
  // Does nothing to one that has been removed already.
  Task<> remove(std::shared_ptr<Sandbox> sandbox);

  // Both return once every gateway that holds the secret has the change.
  Task<store::SecretRecord> set_secret(std::string project, std::string name, SecretSpec spec);
  Task<> remove_secret(std::string project, std::string name);
  Task<store::Page<store::SecretRecord>> list_secrets(std::string project, store::PageRequest page);

 private:
  BootPlan plan_boot(const std::string& project, const CreateSpec& spec);
  Task<> create_locked(std::shared_ptr<Sandbox> sandbox, BootPlan plan);
  Task<> launch(Sandbox& sandbox, BootPlan plan);
  Task<> restore(Sandbox& sandbox, Path snapshot);
  Task<> remove_locked(std::shared_ptr<Sandbox> sandbox);
  Task<> tear_down(Sandbox& sandbox);
  Task<> recover_one(std::shared_ptr<Sandbox> sandbox);
  Task<> clear_scratch();
  Task<> watch(std::shared_ptr<Sandbox> sandbox);
  Task<> mark_dead(Sandbox& sandbox);
  Task<> configure_gateway(Sandbox& sandbox);
  Task<> refresh_gateway(std::shared_ptr<Sandbox> sandbox, std::vector<std::string>& failures);
  Task<> refresh_holders(std::string project, std::string secret);
  Task<> save(Sandbox& sandbox, store::SandboxState state);

  Host& host_;
  Secrets secrets_;
  BootSnapshots boot_snapshots_;
  std::map<std::string, std::shared_ptr<Sandbox>> sandboxes_;  // By id.
  TaskGroup watchers_;
};

}  // namespace airlock::sandbox

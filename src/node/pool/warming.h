// What a template has a guest do between its boot and its first user.
#pragma once

#include "model/template.h"
#include "node/vm/agent.h"

namespace airlock::node {

// Runs the command whose only use is that its files are then in the memory that all sandboxes share.
Task<> fill_caches(vm::Agent& agent, const TemplateRecord& source);
// Runs a few that do nothing. An image need not have them. They get none of a template's settings, since the
// templates of several projects can share a guest's snapshot.
Task<> run_idle_commands(vm::Agent& agent);
// Runs its start command, if it has one, and returns once that is ready. Throws build_failed, with its
// output.
Task<> start_and_await(vm::Agent& agent, const TemplateRecord& source);

}  // namespace airlock::node

// E2B's names for templates. A template's id is its name, and its tag "default" is that name alone.
#pragma once

#include "server/e2b/handlers.h"

namespace airlock::server::e2b {

std::string untagged(std::string_view name);
std::string tagged(std::string_view name, const std::string& tag);
std::string tag_of(std::string_view name);
// One that was made in another way has an id that comes from its digest.
std::string build_id_of(const TemplateRecord& record);

Task<std::vector<TemplateRecord>> all_templates(Adapter& adapter, std::string project);
// Of the template that the path names. Throws template_not_found.
Task<std::vector<TemplateRecord>> all_tags_of(Adapter& adapter, const Exchange& exchange);
// For NAME:BUILD_ID. Null if `id` is not of that form, or there is no such build.
Task<service::Hold> find_build(Adapter& adapter, std::string project, std::string id);

}  // namespace airlock::server::e2b

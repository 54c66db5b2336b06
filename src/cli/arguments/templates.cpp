// The commands for what sandboxes start from: snapshots, templates and volumes.
#include "cli/arguments/command_line.h"
#include "cli/session/connect.h"

namespace airlock::cli {

void CommandLine::add_snapshot_commands() {
  CLI::App& snapshot =
      *app_.add_subcommand("snapshot", "Keep a sandbox's memory, processes and disk")->require_subcommand(1);
  auto& create = with_sandbox(add(snapshot, "create", "Capture a sandbox, and print the snapshot's id",
                                  [this] { create_snapshot(sandbox_, sandbox_options_); }));
  auto& ls = with_format(
      add(snapshot, "ls", "List snapshots", [this] { list_snapshots(format_, names_, sandbox_); }));
  ls.add_option("SANDBOX", sandbox_, "Only those of this sandbox");
  add_repeated(ls, "-l,--label", "KEY[=VALUE]", names_, "Only those with this label");
  add(snapshot, "rm", "Remove snapshots", [this] { return call_for_each(api::kRemoveSnapshot, names_); })
      .add_option("SNAPSHOT", names_, "Ids or names")
      ->required();
  auto& out = add(snapshot, "export", "Write a snapshot as one file",
                  [this] { export_snapshot(name_, value_.value_or("-")); });
  out.add_option("SNAPSHOT", name_, "The snapshot's id or name")->required();
  add_single(out, "FILE,-o,--output", "FILE", value_, "The file to write (standard output)");
  auto& in = add(snapshot, "import", "Read an exported snapshot, and print the new snapshot's id",
                 [this] { import_snapshot(value_.value_or("-"), sandbox_options_); });
  add_single(in, "FILE,-i,--input", "FILE", value_, "The file to read (standard input)");
  for (CLI::App* command : {&create, &in})
    add_single(with_naming(*command), "--ttl", "DURATION", sandbox_options_.ttl, "Remove it after this long");
}

void CommandLine::add_template_commands() {
  CLI::App& group = *app_.add_subcommand("template", "Manage the templates that sandboxes start from")
                         ->require_subcommand(1);
  auto& in = add(group, "import", "Make a template of a container image, and print its name",
                 [this] { import_template(name_, template_); });
  in.add_option("IMAGE", name_,
                "[REGISTRY/]NAME[:TAG], or the path of an OCI layout or a docker save archive")
      ->required();
  add_single(in, "-t,--tag,--name", "NAME", template_.name, "The template's name (the image's)");
  add_single(in, "-u,--username", "USER", template_.username,
             "Log in, with the password from standard input");
  with_template_options(in);

  auto& build = add(group, "build", "Make a template from a Dockerfile, and print its name",
                    [this] { build_template(name_, template_, build_, sandbox_options_); });
  build.add_option("DIR", name_, "The folder that COPY takes from")->required();
  add_single(build, "-t,--tag,--name", "NAME", template_.name, "The template's name");
  build.get_option("--tag")->required();
  add_single(build, "-f,--file", "FILE", build_.file, "The Dockerfile; - is standard input (DIR/Dockerfile)");
  add_repeated(build, "--build-arg", "NAME[=VALUE]", build_.args, "The value of an ARG");
  add_single(build, "--target", "STAGE", build_.target, "The stage to build (the last)");
  build.add_flag("--no-cache", build_.no_cache, "Run every step again");
  build.add_flag("--pull", build_.pull, "Look for newer images in their registries");
  add_single(build, "-u,--username", "USER@REGISTRY", template_.username,
             "Log in, with the password from standard input");
  with_template_options(with_policy(build));

  with_format(add(group, "ls", "List templates", [this] { list_templates(format_); }));
  add(group, "inspect", "Describe a template, in JSON", [this] { inspect_template(name_); })
      .add_option("NAME", name_, "Its name")
      ->required();
  with_format(add(group, "builds", "List the latest builds and imports", [this] { list_builds(format_); }));
  add(group, "logs", "Print the log of a build or an import", [this] { print_build_log(name_); })
      .add_option("BUILD", name_, "The build's id, or a template's name for its latest build")
      ->required();
  add(group, "rm", "Remove templates; their sandboxes and snapshots stay",
      [this] { return call_for_each(api::kRemoveTemplate, names_); })
      .add_option("NAME", names_, "Their names")
      ->required();
}

void CommandLine::add_volume_commands() {
  CLI::App& group =
      *app_.add_subcommand("volume", "Manage disks that outlive their sandboxes")->require_subcommand(1);
  auto& create =
      add(group, "create", "Make a volume, and print its name", [this] { create_volume(name_, volume_); });
  create.add_option("NAME", name_, "The volume's name")->required();
  add_single(create, "--size", "SIZE", volume_.size, "The most that it can hold (10G)");
  add_single(create, "--from", "DIR|VOLUME", volume_.from, "Fill it from a folder, or clone another volume");
  add_repeated(create, "-l,--label", "KEY=VALUE", volume_.labels, "A label for the volume");
  with_format(add(group, "ls", "List volumes", [this] { list_volumes(format_); }));
  add(group, "inspect", "Describe a volume, in JSON", [this] { inspect_volume(name_); })
      .add_option("VOLUME", name_, "Its id or name")
      ->required();
  add(group, "rm", "Remove volumes that no sandbox writes",
      [this] { return call_for_each(api::kRemoveVolume, names_); })
      .add_option("VOLUME", names_, "Ids or names")
      ->required();
}

}  // namespace airlock::cli

// The commands for running the host.
#include "cli/arguments/command_line.h"
#include "cli/session/connect.h"

namespace airlock::cli {

void CommandLine::add_monitoring_commands() {
  with_format(add(app_, "stats", "Show the CPU, memory, disk and network that sandboxes use", [this] {
    show_stats(names_, format_);
  })).add_option("SANDBOX", names_, "Ids or names (all)");
  with_format(add(app_, "events", "Show recent events of sandboxes, snapshots and templates", [this] {
    show_events(format_, follow_);
  })).add_flag("-f,--follow", follow_, "Keep running, and show each new event");
  auto& usage = with_format(add(app_, "usage", "Show what each sandbox has used, also after its removal",
                                [this] { show_usage(names_, value_, format_); }));
  add_repeated(usage, "-l,--label", "KEY[=VALUE]", names_, "Only sandboxes with this label");
  add_single(usage, "--since", "DURATION|TIME", value_,
             "Only records that have changed since then, such as 1d");
}

void CommandLine::add_webhook_commands() {
  CLI::App& group = *app_.add_subcommand("webhook", "Have events and waiting requests sent to a URL")
                         ->require_subcommand(1);
  auto& create = add(group, "create", "Add a webhook, and print the secret that signs its messages",
                     [this] { create_webhook(name_, names_, format_.json); });
  create.add_option("URL", name_, "Where to send the messages")->required();
  create
      .add_option("--event", names_,
                  "Send only these types, such as sandbox.died, approval.waiting or volume.* (all)")
      ->type_name("TYPE");
  create.add_flag("--json", format_.json, "Print the webhook and its secret as JSON");
  with_format(
      add(group, "ls", "List webhooks, with their undelivered messages", [this] { list_webhooks(format_); }));
  add(group, "rm", "Remove webhooks, with their undelivered messages",
      [this] { return call_for_each(api::kRemoveWebhook, names_); })
      .add_option("WEBHOOK", names_, "Ids")
      ->required();
}

void CommandLine::add_storage_commands() {
  with_format(add(app_, "df", "Show what uses disk space", [this] {
    show_storage(format_, all_);
  })).add_flag("-v,--verbose", all_, "List each item");
  auto& prune =
      add(app_, "prune", "Free the disk space of unused data", [this] { cli::prune(all_, format_.json); });
  prune.add_flag("-a,--all", all_, "Also empty the caches of build steps and boot snapshots");
  prune.add_flag("--json", format_.json, "Print what was removed, as JSON");
  add(app_, "backup", "Write the whole state folder as one file, while sandboxes run",
      [this] { back_up(name_); })
      .add_option("FILE", name_, "The backup file to write; - is standard output")
      ->required();
  with_storage_options(add(app_, "restore", "Make a new state folder from a backup file",
                           [this] { restore(name_, setup_.storage); }))
      .add_option("FILE", name_, "The backup file to read; - is standard input")
      ->required();
}

void CommandLine::add_host_commands() {
  auto& setup = add(app_, "setup", "Check the host and build the base template", [this] {
    if (value_) setup_.base.from = *value_;
    cli::setup(setup_);
  });
  add_single(setup, "--mirror", "URL", setup_.base.mirrors.main, "The Debian mirror to use (the host's own)");
  add_single(setup, "--security-mirror", "URL", setup_.base.mirrors.security,
             "The mirror for Debian's security updates (the one beside the main mirror)");
  add_single(setup, "--from", "DIR", value_, "Copy from another state folder, with no download");
  add_single(setup, "--firecracker-url", "URL", setup_.firecracker.url,
             "Download Firecracker's release archive from here");
  add_single(setup, "--firecracker-sha256", "HEX", setup_.firecracker.sha256,
             "The archive's checksum, if it is not the pinned release");
  setup.get_option("--firecracker-sha256")->needs("--firecracker-url");
  setup.add_flag("--no-firecracker", setup_.no_firecracker, "Do not download Firecracker")
      ->excludes("--firecracker-url");
  with_storage_options(setup);
  setup.add_flag("--rebuild", setup_.base.rebuild, "Build again, with the latest packages");
  add(app_, "doctor", "Check the host, and say how to fix it", [this] {
    return doctor(format_.json);
  }).add_flag("--json", format_.json, "Print JSON");

  auto& serve = add(app_, "serve", "Run the daemon in the foreground", [this] { cli::serve(serve_); });
  serve.footer(
      "Each option can also be set by an environment variable, such as AIRLOCK_MAX_RUNNING, or a line of the "
      "config file, such as max_running = 8.");
  const auto add_setting = [&](const std::string& flag, std::string_view name, std::string_view help) {
    const auto keep = [this, name](const CLI::results_t& values) {
      serve_[std::string(name)] = values;
      return true;
    };
    return serve.add_option(flag, keep, std::string(help));
  };
  add_setting("--config", "config",
              "The config file (/etc/airlock/config.toml for root, else ~/.config/airlock/config.toml)")
      ->type_name("FILE");
  for (const admin::Setting& setting : admin::all_settings()) {
    if (setting.kind == admin::Setting::boolean) {
      const auto keep = [this, &setting](int64_t count) {
        serve_[std::string(setting.name)] = {count > 0 ? "true" : "false"};
      };
      serve.add_flag_function(setting.flag(), keep, std::string(setting.help));
      continue;
    }
    CLI::Option* option =
        add_setting(setting.flag(), setting.name, setting.help)->type_name(std::string(setting.value_name));
    if (setting.is_list()) option->take_all();
  }
  add(app_, "stop", "Stop the daemon; sandboxes keep running", [this] {
    stop(suspend_);
  }).add_flag("--suspend", suspend_, "Suspend the sandboxes first, as for a shutdown of the host");
}

void CommandLine::add_cluster_commands() {
  CLI::App& host =
      *app_.add_subcommand("host", "List and drain the hosts of a cluster")->require_subcommand(1);
  with_format(add(host, "ls", "List the hosts", [this] { list_hosts(format_); }));
  auto& drain = add(host, "drain", "Move a host's sandboxes to the others, and give it no new ones",
                    [this] { return drain_host(value_, format_.json); });
  drain.add_flag("--json", format_.json, "Print JSON");
  auto& undrain =
      add(host, "undrain", "Let a drained host take sandboxes again", [this] { undrain_host(value_); });
  for (CLI::App* command : {&drain, &undrain})
    command->add_option("HOST", value_, "The host's id or name (this host)");

  CLI::App& cluster =
      *app_.add_subcommand("cluster", "Make a cluster of a single host, and rotate its master key")
           ->require_subcommand(1);
  add(cluster, "import", "Move this state folder, with all that it has, into a new cluster",
      [] { import_into_cluster(); });
  add(cluster, "add-key", "Let another master key open the cluster too", [this] { add_master_key(name_); })
      .add_option("FILE", name_, "The new key: a file of 32 random bytes")
      ->required();
  add(cluster, "retire-keys", "Let only the master key in key_file open the cluster",
      [] { retire_master_keys(); });
}

}  // namespace airlock::cli

airlock_library(vm
  SOURCES agent.cpp initramfs.cpp kernel.cpp machine.cpp orphans.cpp postmortem.cpp shim.cpp
          firecracker/api.cpp firecracker/firecracker.cpp
          qemu/command_line.cpp qemu/dirty_pages.cpp qemu/qemu.cpp qemu/qmp.cpp
  LINKS wire)

# What `cmake --install` puts where, and the Debian package that CPack makes of the same.

if(AIRLOCK_SANITIZE)
  return()
endif()

# The programs find each other, and the agents and templates that come with them, in their own folder.
set(own lib/airlock)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${PROJECT_BINARY_DIR}/installed)
foreach(folder agents templates)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${folder} SYMBOLIC)
endforeach()
file(CREATE_LINK ../${own}/airlock ${PROJECT_BINARY_DIR}/installed/airlock SYMBOLIC)
install(TARGETS airlock airlock-gateway airlock-guest airlock-imager airlock-shim DESTINATION ${own})
configure_file(packaging/install-apparmor-profile ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} COPYONLY)
install(PROGRAMS packaging/install-apparmor-profile DESTINATION ${own})
install(DIRECTORY agents templates DESTINATION ${own} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${console_folder} DESTINATION ${own})
install(FILES ${PROJECT_BINARY_DIR}/installed/airlock DESTINATION bin)

set(manual ${PROJECT_BINARY_DIR}/installed/airlock.1)
add_custom_command(OUTPUT ${manual}.gz DEPENDS airlock
  COMMAND airlock __manual > ${manual}
  COMMAND gzip --best --force --no-name ${manual})
add_custom_target(manual ALL DEPENDS ${manual}.gz)
install(FILES ${manual}.gz DESTINATION share/man/man1)

install(FILES packaging/airlock.service DESTINATION lib/systemd/system)
install(FILES packaging/completions/airlock.bash DESTINATION share/bash-completion/completions RENAME airlock)
install(FILES packaging/completions/airlock.fish DESTINATION share/fish/vendor_completions.d)
install(FILES packaging/completions/airlock.zsh DESTINATION share/zsh/vendor-completions RENAME _airlock)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE SECURITY.md DESTINATION share/doc/airlock)
install(FILES packaging/config.toml DESTINATION share/doc/airlock/packaging)
install(FILES LICENSE DESTINATION share/doc/airlock RENAME copyright)
install(DIRECTORY docs examples DESTINATION share/doc/airlock USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
# Only the package has this, since dpkg keeps an operator's edits and `cmake --install` would not.
install(FILES packaging/config.toml DESTINATION /etc/airlock COMPONENT config EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The Airlock project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sandboxes for AI agents, with API keys and network rules outside them")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Airlock gives a program root in a disposable microVM that can be paused,
forked and rolled back. It runs Firecracker where KVM works, and QEMU elsewhere.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "bubblewrap, ca-certificates, curl, debian-archive-keyring, e2fsprogs, erofs-utils, \
init-system-helpers, kmod, mmdebstrap, mount, qemu-system-x86 (>= 1:8.2), skopeo, uidmap, xfsprogs")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "git, openssh-client")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)

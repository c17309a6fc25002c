// The library's static objects are never destroyed, since the host's exit handlers and static
// destructors may still call Glia. The linker sends their registration here.

extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}

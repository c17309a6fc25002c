add_subdirectory(cuda/emulator)

"""The operations, in the files and with the names of the C++ headers."""

# CMake writes this module.
__version__: str

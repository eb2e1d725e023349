"""SPIR-V, for OpenCL and Vulkan."""

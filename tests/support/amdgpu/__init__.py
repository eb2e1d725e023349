"""What the AMDGPU tests and benchmark share: an emulator, and kernels to run in it."""

"""What the CPU kernels share: threads, scratch, instruction sets, loading and storing."""

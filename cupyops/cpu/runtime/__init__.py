"""What the CPU kernels share: threads, scratch, loading and storing."""

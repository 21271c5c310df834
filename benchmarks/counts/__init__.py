"""What the GPU back end costs in things that can be counted with no GPU."""

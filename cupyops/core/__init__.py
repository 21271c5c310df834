"""What every layer shares: arrays, dtypes, geometry, argument checks and settings."""

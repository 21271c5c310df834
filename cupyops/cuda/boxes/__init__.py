"""ROI operators, IoU and non-maximum suppression."""

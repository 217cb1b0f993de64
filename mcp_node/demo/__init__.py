"""`mesh demo`: the main job, shown on one machine."""

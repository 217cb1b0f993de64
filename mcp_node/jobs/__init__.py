"""Jobs: a task for a host that runs with nobody at the keyboard, on this device or another."""

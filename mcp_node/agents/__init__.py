"""Who exists, who is calling, and which teams leave this device."""

"""Setting up a device: wiring the hosts, running as a service, and checking both."""

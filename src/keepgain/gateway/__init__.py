"""The gateway: a program's own model calls, taken on the loopback interface and paid for like any other."""

//! The emulator, and the proxy that makes it behave as AWS does.

// The runtime's header has printf.

"""ECP5 boards: the top level with its UART bridge, and the open flow."""

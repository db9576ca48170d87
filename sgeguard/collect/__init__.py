"""The only code that runs commands or opens sockets."""

"""The ASGI app, the supervisor and its children: the processes of `causeway serve`."""

"""How frames travel between nodes: as messages over DDS, or as handles over a link.

Each publisher listens on an abstract Unix socket named after its DDS identity, so to connect is to prove
that it is on this host, and a kill leaves no file. A `reader` says hello and is welcomed. The `writer` then
sends a descriptor for each frame, with the memory's file descriptor the first time, and keeps the frame
until the reader acknowledges it or the socket closes. Nodes on one runtime skip the socket
(`intra_process`). `route` chooses between links and a `subscription`.
"""

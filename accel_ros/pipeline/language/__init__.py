"""What a stage is written in, and the graph that stages form."""

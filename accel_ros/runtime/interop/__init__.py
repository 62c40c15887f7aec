"""Memory and work that cross to other APIs, processes and devices."""

// A union-find forest that all work-items may change at once. A tree's root is its lowest node.

INLINE int root_of(volatile global int *parents, int node) {
    int parent = parents[node];
    while (parent != node) {
        const int above = parents[parent];
        if (above != parent)
            parents[node] = above;  // a short cut; any ancestor is a right parent, so a race does no harm
        node = parent;
        parent = above;
    }
    return node;
}

INLINE void unite(volatile global int *parents, int a, int b) {
    for (;;) {
        a = root_of(parents, a);
        b = root_of(parents, b);
        const int low = a < b ? a : b, high = a < b ? b : a;
        if (a == b || atomic_cmpxchg(parents + high, high, low) == high)
            return;
    }
}

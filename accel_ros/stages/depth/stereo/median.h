// The median of three by three. The includer defines `positions`, as a scalar or a vector.

INLINE positions lower(positions a, positions b) { return MIN(a, b); }
INLINE positions higher(positions a, positions b) { return MAX(a, b); }
INLINE positions middle(positions a, positions b, positions c) {
    return higher(lower(a, b), lower(higher(a, b), c));
}

// With each row sorted, only the highest low, the middle middle and the lowest high can be the median.
INLINE positions median_of(positions square[3][3]) {
    positions low = (positions)(0), middles[3], high = (positions)(UNKNOWN);
    EACH(row, 3) {
        const positions a = square[row][0], b = square[row][1], c = square[row][2];
        low = higher(low, lower(lower(a, b), c));
        middles[row] = middle(a, b, c);
        high = lower(high, higher(higher(a, b), c));
    }
    return middle(low, middle(middles[0], middles[1], middles[2]), high);
}

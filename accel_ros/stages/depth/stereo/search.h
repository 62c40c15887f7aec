// What every stereo kernel shares: the description of a search, and how a match is written down.
//
// Candidate i of the left pixel x is the right pixel x + first + i. So candidates run from the largest
// disparity to the smallest, and lie in order in memory. Past its edges, an image repeats them.

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)
// PoCL does not always inline min and max.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define SUBPIXELS 16
#define UNKNOWN 0xFFFF        // as a position, which is a candidate in sixteenths
#define NO_MATCH 0xFFFFFFFFu  // as a match, which is cost << 16 | position
#define CENSUS_BITS 16        // one for each pixel on the rim of a square of five by five

// search.py writes this.
typedef struct {
    int width, height;
    int first, count;  // of the candidates
    int depth;         // `count`, and the spare candidates that a schedule keeps room for
    int margin;        // columns of features before the first that a pixel is matched with
    int pitch;         // columns in a row of features
    int uniqueness;    // per cent
    int tolerance;     // of the left-right check, in sixteenths
    int p1, p2;        // semi-global matching: the penalties for a step of one candidate, and for a jump
    int radius, cap, texture;  // block matching: the window, the bound on a gradient, and the least texture
} Search;

// The image column that the features' column 0 describes. Image 0 is the left one.
INLINE int origin(Search search, int image) { return image * search.first - search.margin; }

// Where a census's bit looks. The inner neighbours would add time and no accuracy.
INLINE int census_dx(int bit) { return bit < 10 ? bit / 2 - 2 : bit % 2 * 4 - 2; }
INLINE int census_dy(int bit) { return bit < 10 ? bit % 2 * 4 - 2 : bit / 2 - 6; }

// What a search keeps between passes over the scan. search.py mirrors these structures.

// What a pass over the scan adds up. The gradient and the Hessian (its upper triangle, by rows) are those
// of minus the score, for a translation and then a rotation about the scan's pivot, in the map's axes.
enum { SCORE, GRADIENT, HESSIAN = GRADIENT + 6, LEVER = HESSIAN + 21, POINTS, NEAREST, COVERED, SUMS };
// The last stage only rates the result. It has these in place of the derivatives: see `add_evidence`.
enum { MET = GRADIENT, HELD = HESSIAN };

typedef struct {
    float cell;         // m
    float max_step;     // m
    float epsilon;      // m; a shorter step ends the stage
    int level;          // a cell is 1 << level voxels of the finest level wide
    int neighbours;     // AROUND marks the rating stage
    int max_points;     // a larger scan is sampled
    int last_iteration; // counted over all stages
    float tolerance;    // m; how far from a surface a point still lies on it
} Stage;

typedef struct {
    float overlap, support, score; // see rating.h
    float density;                 // of a point, summed over its voxels
    float nearest_density;         // of a point that has a voxel, in its best one
    float inverse_hessian[6][6];
} Rating;

enum { NEW, RUNNING, DONE }; // a NEW state has had no pass yet

typedef struct {
    float pose[12];     // 3 x 4, where the next pass looks; from the anchor cell's corner
    float best[12];     // the best pose of this stage
    float fit[SUMS];    // the sums at the best pose
    float step[6];      // from `best` to `pose`
    float radius;       // of the trust region; 0 until the stage's first pass
    float moved;        // the length of the last step
    int anchor[3];      // in cells of the finest level
    int stage;
    int iterations;
    int phase;
    Rating rating;
} State;

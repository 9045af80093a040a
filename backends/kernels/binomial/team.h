// Teams of threads that share an option and trade values: the shape for a GPU.
//
// Teams lie within a warp and trade by shuffles where MAILBOX is 0; else they lie within a group
// of at most MAILBOX threads, and use local memory. Threads with no option run along, because all
// must reach each shuffle or barrier.

#if MAILBOX
#define SPAN GROUP_SIZE
// Steps alternate between two mailboxes, so one barrier a step is enough.
FUNCTION real trade(LOCAL_POINTER real *mailbox, real value, int neighbour) {
    mailbox[THREAD_IN_GROUP] = value;
    LOCAL_BARRIER();
    return mailbox[neighbour];
}
#define DECLARE_MAILBOXES LOCAL real mailboxes[2 * MAILBOX]
#define TRADE(parity, value, neighbour) trade(mailboxes + (parity) * MAILBOX, value, neighbour)
#define KEPT(value) (value)
#else
#define SPAN WARP_SIZE
#define DECLARE_MAILBOXES
#define TRADE(parity, value, neighbour) shuffle(value, neighbour)
// Hides where a value came from. To save registers, NVRTC 13.0 would work it out at every use.
#define KEPT(value) shuffle(value, THREAD_IN_GROUP % WARP_SIZE)
// For numbers that a `real` holds exactly. The last shuffle tells the compiler that all agree.
FUNCTION int least_in_warp(int number) {
    real least = number;
    for (int distance = 1; distance < WARP_SIZE; distance *= 2)
        least = fmin(least, shuffle(least, THREAD_IN_GROUP % WARP_SIZE ^ distance));
    return (int)shuffle(least, 0);
}
#endif

typedef struct {
    int teams_in_group;
    int team;            // in the group, or -1 for a thread left over
    int place;           // in the team
    int next, previous;  // the neighbours in its ring, as lanes of the span
} Seat;

FUNCTION Seat seat_of(int thread, int group_size, int span, int team_size) {
    Seat seat;
    int lane = thread % span, team = lane / team_size;
    int teams_in_span = span / team_size;
    seat.teams_in_group = group_size / span * teams_in_span;
    seat.team = team < teams_in_span ? thread / span * teams_in_span + team : -1;
    seat.place = lane % team_size;
    int leader = lane - seat.place;
    seat.next = seat.team < 0 ? lane : leader + (seat.place + 1) % team_size;
    seat.previous = seat.team < 0 ? lane : leader + (seat.place + team_size - 1) % team_size;
    return seat;
}

FUNCTION real or_exercise(real waiting) {
#if REAL_BYTES == 8 && defined(WARP_SIZE)
    // One integer instruction, and none on the busy 64-bit unit. A negative number becomes one
    // below 1e-313.
    return with_high_word(waiting, max(high_word(waiting), 0));
#elif defined(WARP_SIZE)
    return fmax(waiting, REAL(0));
#else
    return LARGER(waiting, 0);
#endif
}

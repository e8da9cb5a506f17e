/* A seed for the reader of BTF: members in anonymous unions, behind qualifiers, and in bit-fields. */
typedef const struct g { enum { one } e; int d : 3; long list[2]; } g_t;

struct a {
    int (*call)(int);
    union { struct { char b; }; volatile g_t c; };
    struct { float x; short b; } f;
} seed;
